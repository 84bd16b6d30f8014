"""What a script sees as `context`."""

import json
import math
import uuid
from collections import deque
from typing import Any

from toolkit.mcp_client.reply import Reply
from toolkit.specs.results import Verdict
from toolkit.specs.suite import Case, Suite

PREVIOUS_RESULTS = 20
MAX_PREVIOUS_OUTPUT = 1024


def completed(given: dict[str, Any]) -> dict[str, Any]:
    """A context that someone wrote by hand, with every key that a run would give it."""
    result = given.get("result")
    empty: dict[str, Any] = {
        "test_case": {},
        "request": {"tool": None, "params": {}},
        "response": _response(Reply(result)) if isinstance(result, dict) else None,
        "result": None,
        "error": None,
        "error_details": None,
        "metadata": {},
        "session": {},
        "previous_results": [],
        "custom_data": {},
        "asked": {},
    }
    return empty | given


class History:
    """What has happened so far in one run of one spec."""

    def __init__(self, suite: Suite, total: int) -> None:
        self._suite = suite
        self._total = total
        self._id = uuid.uuid4().hex
        self._previous: deque[dict[str, Any]] = deque(maxlen=PREVIOUS_RESULTS)
        self._executed = self._passed = 0
        self.captured: dict[str, Any] = {}

    def record(self, verdict: Verdict, reply: Reply | None) -> None:
        self._executed += 1
        self._passed += verdict.status == "passed"
        output = _response(reply) if reply and self._suite.scripts else None
        self._previous.append(
            {
                "test_name": verdict.name,
                "success": verdict.status == "passed",
                "execution_time_ms": math.ceil(verdict.duration_ms),
                "error_message": verdict.failures[0].message[:200] if verdict.failures else None,
                "output_data": output if len(json.dumps(output)) <= MAX_PREVIOUS_OUTPUT else None,
            }
        )

    def context(
        self, case: Case, index: int, method: str, arguments: dict[str, Any], reply: Reply | None
    ) -> dict[str, Any]:
        """Without a reply, the context of the `before` phase."""
        spec, test = self._suite.spec, case.test
        written = test.model_dump(by_alias=True, exclude_unset=True)
        return {
            "test_case": {"description": "", "input": {}, "expected": {}, "tags": []} | written,
            "request": {"tool": case.target, "method": method, "params": arguments},
            "response": reply and _response(reply),
            "result": reply and reply.result,
            "error": reply and reply.error_message,
            "error_details": reply and reply.error,
            "metadata": {
                "test_name": test.name,
                "tool_name": case.target,
                # Whole, as in Mandrel: Lua's %d refuses a fraction.
                "duration_ms": math.ceil(reply.duration_ms) if reply else 0,
                "execution_phase": "after" if reply else "before",
                "spec_name": spec.name,
                "spec_version": spec.version,
                "test_index": index,
                "total_tests": self._total,
            },
            "session": {
                "session_id": self._id,
                "variables": dict(self.captured),
                "metrics": {
                    "tests_executed": self._executed,
                    "tests_passed": self._passed,
                    "tests_failed": self._executed - self._passed,
                },
            },
            "previous_results": list(self._previous),
            "custom_data": test.custom_data,
        }


def _response(reply: Reply) -> Any:
    return reply.result if reply.content is None else reply.content
