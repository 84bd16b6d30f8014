"""A command that lacks a package is told how to get one here."""

from tests.support.mcp import serve


def test_a_failed_command_says_how_to_get_a_package():
    with serve("--backend", "bubblewrap", "--allow-install") as client:
        for command, is_advised in [
            ("no-such-command", True),
            ("python -c 'import no_such_module'", True),
            ("pip() { false; }; pip install six", True),
            ("false", False),
            ("echo No module named six", False),
        ]:
            text = client.call("run-command", command=command).text
            assert ('Call install-packages with lang "python"' in text) == is_advised, text
