"""`toolkit grade`: one module for each subcommand."""

from toolkit.cli import options
from toolkit.cli.grade import package, report, samples

app = options.App(
    help="Grade models' samples and contest submissions, and read the results.", no_args_is_help=True
)
app.command()(package.package)
app.command()(report.report)
app.command()(samples.samples)
