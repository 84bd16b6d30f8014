"""What holds for the standby of every worker that has one."""

import pytest

from toolkit import Session

EXIT = {"python": "exit(1)", "lua": "os.exit(1)", "lisp": "(sb-ext:exit :code 1)"}
# A shell that the worker starts counts the worker's mappings, descriptors and threads.
COUNT = "cd /proc/$PPID; wc -l < maps; ls fd | wc -l; ls task | wc -l"
MEASURE = {
    "python": f"import os; os.system('{COUNT}')",
    "lua": f"os.execute('{COUNT}')",
    "lisp": f'(sb-ext:run-program "/bin/sh" (list "-c" "{COUNT}") :output t)',
}
SPIN = {"python": "while True: pass", "lua": "while true do end", "lisp": "(loop)"}


@pytest.mark.parametrize("lang", EXIT)
def test_rollbacks_leave_nothing_behind(lang, backend):
    """Each mapping that is left would slow every later fork."""
    with Session(lang, backend=backend, rollback=True) as session:

        def counts_after(rollbacks):
            for _ in range(rollbacks):
                # The code that handles an interrupt must leave nothing either.
                assert session.eval(SPIN[lang], timeout=0.01).status == "timeout"
                assert session.eval(EXIT[lang]).state == "rolled_back"
            return [int(count) for count in session.eval(MEASURE[lang]).stdout.split()]

        counts_after(1)
        before, after = counts_after(1), counts_after(40)
    assert len(before) == 3
    # The heap may grow by a mapping, and starting the shell holds a descriptor for a moment.
    assert after == pytest.approx(before, abs=3)
