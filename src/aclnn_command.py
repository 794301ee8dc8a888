"""Where the `aclnn` command starts. It lies outside the package, so that it runs before the package's slow imports."""

import signal


def end_quietly_on_ctrl_c() -> None:
    """There is nothing to clean up yet, and Python's own handler would print a traceback."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def main() -> None:
    end_quietly_on_ctrl_c()
    from aclnn.cli.main import main as command

    command()
