"""An MCP server whose one tool takes 20 ms. It starts at once, so no start-up hides the cost of scripts."""

import asyncio
import json
import sys
from typing import Any

TOOL_SECONDS = 0.02


def _reply(request: dict[str, Any], result: dict[str, Any]) -> None:
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


async def _serve() -> None:
    loop, lines = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async for line in lines:
        request = json.loads(line)
        if request["method"] == "initialize":
            version, about = request["params"]["protocolVersion"], {"name": "doubler", "version": "1"}
            _reply(request, {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about})
        elif request["method"] == "tools/list":
            _reply(request, {"tools": [{"name": "double", "inputSchema": {"type": "object"}}]})
        elif request["method"] == "ping":
            _reply(request, {})
        elif request["method"] == "tools/call":
            text = str(request["params"]["arguments"]["n"] * 2)
            loop.call_later(TOOL_SECONDS, _reply, request, {"content": [{"type": "text", "text": text}]})


if __name__ == "__main__":
    asyncio.run(_serve())
