"""The `aclnn` command. Each subcommand lives in a module of its own."""

from typing import Annotated

import typer

import aclnn
from aclnn.cli.demo import demo
from aclnn.cli.toolkit import toolkit

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo)
app.command()(toolkit)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"aclnn {aclnn.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """CANN's two-phase operator API for machines with no Ascend card."""


def main() -> None:
    try:
        app(prog_name="aclnn")
    except aclnn.AclnnError as error:
        raise SystemExit(f"aclnn: {error}") from None
