"""The `aclnn` command. Each subcommand is a function in the module of its name, loaded only when it is needed."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

import aclnn
from aclnn.cli.errors import errors_as_one_line

COMMANDS = ("demo", "ops", "explain", "check", "run", "cast", "toolkit", "info")
_TAKE_A_CALL = ("explain", "run")  # where words such as -1 and --dim are the operator's arguments


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"aclnn {aclnn.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """CANN's two-phase operator API for machines with no Ascend card."""


def _app(commands: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # float16[2,3] is no markup
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name in commands:
        command = getattr(importlib.import_module(f"aclnn.cli.{name}"), name)
        app.command(context_settings={"ignore_unknown_options": name in _TAKE_A_CALL})(command)
    return app


def execute(words: list[str]) -> None:
    """Ends by raising SystemExit."""
    with errors_as_one_line():
        _app(words[:1] if words and words[0] in COMMANDS else COMMANDS)(words, prog_name="aclnn")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a tensor's name may not fit the locale
    if sys.stdin is None:  # closed, which reads as empty
        sys.stdin = open(os.devnull)  # noqa: SIM115
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:  # nohup stays in force
            signal.signal(ending, lambda number, _: sys.exit(128 + number))  # removes an unfinished output
    execute(sys.argv[1:])
