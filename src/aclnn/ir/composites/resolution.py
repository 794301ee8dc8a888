"""Rids a graph of composites: each becomes a tuned call, or the primitives of its lowering."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aclnn.ir import graph, views
from aclnn.ir.composites.node import Composite, Offers, Result, Substitute

_PARTS = (graph.Node, graph.Temporary)


def resolved(
    stores: Sequence[graph.Store], offers: Offers, substitute: Substitute | None = None
) -> Sequence[graph.Store]:
    """A lowering ends up just as if the operator had written it, and so is fused with its neighbours."""
    if not _has_any([store.value for store in stores], (Result, graph.Product) if substitute else (Result,)):
        return stores
    resolver = _Resolver(offers, substitute)
    return [store._replace(value=resolver.rewritten(store.value)) for store in stores]


def _has_any(pending: list[Any], kinds: tuple[type, ...]) -> bool:
    seen = set()
    while pending:
        item = pending.pop()
        if type(item) in kinds:
            return True
        if type(item) is tuple:
            pending += item
        elif isinstance(item, _PARTS) and item not in seen:
            seen.add(item)
            pending += vars(item).values()
    return False


class _Resolver:
    def __init__(self, offers: Offers, substitute: Substitute | None) -> None:
        self._offers, self._substitute = offers, substitute
        self._parts: dict[object, Any] = {}
        self._results: dict[Composite, Sequence[graph.Node]] = {}

    def rewritten(self, item: Any) -> Any:
        """The very same object, if it holds no composite."""
        if type(item) is tuple:
            items = tuple(map(self.rewritten, item))
            return item if all(new is old for new, old in zip(items, item, strict=True)) else items
        if not isinstance(item, _PARTS):
            return item
        if item not in self._parts:
            part = self._result(item) if isinstance(item, Result) else self._rebuilt(item)
            self._parts[item] = self._substitute(part) if self._substitute and isinstance(part, graph.Node) else part
        return self._parts[item]

    def _rebuilt(self, part: Any) -> Any:
        changes = {name: new for name, old in vars(part).items() if (new := self.rewritten(old)) is not old}
        if not changes:
            return part
        part = replace(part, **changes)
        if isinstance(part, graph.View):
            return views.view(part.source, part.shape, part.index)
        if isinstance(part, graph.Map) and part.op is graph.Op.CONVERT:
            return graph.convert(part.operands[0], part.dtype)
        return part

    def _result(self, result: Result) -> Any:
        composite = result.composite
        if composite not in self._results:
            self._results[composite] = self._tuned(composite) or [array.node for array in composite.lowered()]
        node = self._results[composite][result.number]
        assert (node.dtype, node.shape) == (result.dtype, result.shape)
        return self.rewritten(node)

    def _tuned(self, composite: Composite) -> Sequence[graph.Node]:
        offer = self._offers.get(type(composite))
        tuning = offer(composite) if offer else None
        if tuning is None:
            return ()
        call = graph.TunedCall(self.rewritten(tuning.operands), tuning.settings, [])
        call.results.extend(graph.Tuned(dtype, shape, call) for dtype, shape in composite.kinds())
        return call.results
