"""The `wilks` command. Commands import the library when they run, so that `--help` stays quick."""

import atexit
import gc
import sys
from io import TextIOWrapper
from typing import Any, cast

import typer

from wilks import __version__
from wilks.cli.count import count
from wilks.cli.options import with_groups
from wilks.cli.power import power
from wilks.cli.regression import test
from wilks.cli.scan import scan
from wilks.cli.select import select
from wilks.errors import InputError

_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it.

app = typer.Typer(
    help="Which model do the data support, and can the p-value be trusted?",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (test, count, power, select, scan):
    app.command()(with_groups(command))


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Print the version.")
) -> None:
    if version or not context.invoked_subcommand:
        print(f"wilks {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake is a short message on standard error, and exit status 2."""
    if arguments is None:  # The process is ours. Searching the imported libraries for garbage is a seventh of a run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # For labels that it cannot encode.
    try:
        sys.exit(app(arguments, prog_name="wilks", standalone_mode=False))
    except _UsageError as error:
        message = f"{error.format_message()}\nSee '{error.ctx.command_path if error.ctx else 'wilks'} --help'."
    except (InputError, OSError) as error:
        message = str(error)
    print(f"wilks: {message}", file=sys.stderr)
    sys.exit(2)
