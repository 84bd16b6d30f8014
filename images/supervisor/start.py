"""The entry point. A script is compiled at every start, so the work is in modules that have bytecode."""

import sys

sys.path.append("/")
__import__(f"toolkit.supervisor.{sys.argv[1] if sys.argv[1:] else 'main'}", fromlist=["main"]).main()
