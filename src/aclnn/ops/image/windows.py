"""Windows that slide along the last axes of a tensor, and the checks of the arrays that describe them."""

from collections.abc import Sequence

from aclnn.ir.windows import Window
from aclnn.ops import Operand, checks, invalid
from aclnn.ops.terms import Shape


def counts_over(x: Operand, windows: Sequence[Window], rounds_up: bool = False) -> Shape:
    lengths = x.shape[-len(windows) :]
    counts = tuple(window.count(length, rounds_up) for window, length in zip(windows, lengths, strict=True))
    if min(counts) < 1:
        spans = [window.span for window in windows]
        raise invalid(f"{x.name} has shape {list(x.shape)}, which even when padded holds no window that spans {spans}")
    return counts


def require_values(name: str, values: tuple[int, ...], lengths: Sequence[int], least: int) -> None:
    if len(values) not in lengths:
        raise invalid(f"{name} is {list(values)}, but must have {' or '.join(map(str, lengths))} values")
    if min(values, default=least) < least:
        raise invalid(f"{name} is {list(values)}, but its values must be at least {least}")


def require_planes(x: Operand) -> None:
    """Channels, height and width, perhaps after a batch, which alone may be empty."""
    checks.require_rank(x, 3, 4)
    if 0 in x.shape[-3:]:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but only its batch may be empty")


def truncated_counts(x: Operand, windows: Sequence[Window], rounds_up: bool) -> Shape:
    """As average pooling counts, which divides as C does: a kernel a little too large still gives one window."""
    counts = []
    for window, length in zip(windows, x.shape[-len(windows) :], strict=True):
        room = length + window.before + window.after - window.span + (window.stride - 1) * rounds_up
        count = quotient(room, window.stride) + 1
        counts.append(count - (rounds_up and (count - 1) * window.stride >= length + window.before))
    return tuple(counts)


def quotient(dividend: int, divisor: int) -> int:
    """Rounded towards 0."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)
