"""The slow path for arguments that the vector code cannot handle."""

from collections.abc import Callable, Sequence

from aclnn.backends.builder import Value, Variable, integer


def with_rare_lanes(
    usual: Sequence[Value], is_rare: Value, arguments: Sequence[Value], compute: Callable[..., Sequence[Value]]
) -> list[Value]:
    """`usual`, but in the rare lanes what `compute` makes of the scalar arguments. A loop keeps the code short."""
    code, lanes = is_rare.code, is_rare.type.lanes
    results = [Variable(value) for value in usual]
    flags = is_rare.bitcast(integer(lanes))
    with code.when(flags.differs(0), rarely=True), code.count(0, lanes) as lane:
        is_rare_lane = (flags >> lane.resized(lanes)).resized(1)
        with code.when(is_rare_lane):
            scalars = [code.emit(each.type.times(0), f"extractelement {each}, {lane}") for each in arguments]
            for result, scalar in zip(results, compute(*scalars), strict=True):
                vector = result.get()
                result.set(code.emit(vector.type, f"insertelement {vector}, {scalar}, {lane}"))
    return [result.get() for result in results]
