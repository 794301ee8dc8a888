"""The `aclnn` command. Each subcommand is a function in the module of its name, loaded only when it is needed."""

import importlib
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

import typer

import aclnn
from aclnn.cli.errors import errors_as_one_line

COMMANDS = ("demo", "exec", "ops", "explain", "check", "run", "compare", "cast", "toolkit", "info")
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
        settings = {"ignore_unknown_options": name in _TAKE_A_CALL, "allow_interspersed_args": name != "exec"}
        app.command(context_settings=settings)(command)
    return app


def _app_for(words: list[str]) -> typer.Typer:
    return _app(words[:1] if words and words[0] in COMMANDS else COMMANDS)


def execute(words: list[str]) -> None:
    """Ends by raising SystemExit."""
    with errors_as_one_line():
        _app_for(words)(words, prog_name="aclnn")


def main() -> None:
    _open_streams()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Click would exit with 1, which here says that a chip refuses
    _app_for(sys.argv[1:])  # its imports come before the handlers, since an exception can get lost in one
    endings = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is not signal.SIG_IGN]
    for ending in endings:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))  # removes an unfinished output
    try:
        execute(sys.argv[1:])
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_DFL)
        with suppress(OSError):  # or Python would try again to write what did not fit
            sys.stdout.close()


def _open_streams() -> None:
    """stdout gets a buffer even under PYTHONUNBUFFERED, where Python drops the rest of a short write unnoticed."""
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115 (closed, which reads as empty)
    stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    # A tensor's name may not fit the locale.
    sys.stdout = open(os.dup(stdout.fileno()), "w", encoding=stdout.encoding, errors="backslashreplace")  # noqa: SIM115
