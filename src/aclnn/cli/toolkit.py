"""`aclnn toolkit`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from aclnn.cli.errors import InputError, note


def toolkit(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder, or a toolkit to replace.")],
) -> None:
    """Build headers and libraries that stand in for the CANN toolkit, so that C and C++ programs run unchanged."""
    if sys.platform != "linux":
        raise InputError("the C toolkit needs Linux, as CANN does; use a container or WSL.")
    from aclnn.toolkit.build import build_toolkit
    from aclnn.toolkit.environment import ToolkitError

    try:
        root = build_toolkit(folder)
    except ToolkitError as error:
        raise InputError(str(error)) from None
    if " " in str(root):
        note("the folder's path has a space, so a plain $(pkg-config ...) will split it; use CMake or another folder")
    typer.echo(f"Built the toolkit. To use it in this shell:\n  source {shlex.quote(str(root / 'set_env.sh'))}")
