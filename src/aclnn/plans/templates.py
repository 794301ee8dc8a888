"""Answers a call whose numbers are new without planning it again.

Calls of one *family* differ only in numbers: sizes, strides, offsets, scalars. When a family keeps missing the cache,
it is planned once more with symbols for the numbers that have changed. The formula of that run is a *template*.
"""

import dataclasses
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from weakref import ref

from aclnn.core.undisturbed import undisturbed
from aclnn.plans.cache import Cache, bytes_in

if TYPE_CHECKING:
    from aclnn.core.symbolic.formula import Formula

T = TypeVar("T")
Key = tuple[Any, ...]
"""Nested tuples, with the operator first."""

_NUMBERS = (int, float, bytes)
_FIRST_PATIENCE = 3  # misses before a template
_PRICE = 10  # of a template, in misses
_LONGEST_ARRAY = 256  # a longer one is part of the family
_MOST_SYMBOLS = 4096
_MOST_TEMPLATES = 24
_MOST_FOLLOWERS = 4
_BYTES_PER_CHARACTER = 8  # of a formula's source

_tracing = threading.Lock()  # symbols of two open tapes must never meet
os.register_at_fork(after_in_child=_tracing._at_fork_reinit)  # type: ignore[attr-defined]


class _Account:
    """The hits of a family's templates that have not yet paid for one."""

    hits = 0


@dataclasses.dataclass(eq=False)
class _Template(Generic[T]):
    formula: Callable[[Key], T | None]
    account: _Account
    answer_bytes: int  # with its key
    # Those that answered its operator next. Programs go round in loops, so these are tried before any search.
    followers: "tuple[ref[_Template[T]], ...]" = ()


class _Family(Generic[T]):
    def __init__(self, numbers: list[Any]) -> None:
        self.first = numbers
        self.changing: set[int] = set()
        self.templates: list[_Template[T]] = []
        self.misses, self.patience, self.account = 0, _FIRST_PATIENCE, _Account()

    def pay_for_template(self) -> None:
        """Where numbers are pinned, templates seldom hit. Each that is not paid for doubles the wait for the next."""
        hits = min(self.account.hits, _MOST_TEMPLATES * _PRICE)
        self.patience = _FIRST_PATIENCE if hits >= _PRICE else 2 * self.patience
        self.misses, self.account.hits = 0, max(hits - _PRICE, 0)


class Templates(Generic[T]):
    def __init__(self, make: Callable[[Key], T], most_bytes: int) -> None:
        """`make` must be a pure function of the key. It is given symbols, and may raise anything."""
        self._make = make
        self._families: Cache[_Family[T]] = Cache(most_bytes)
        self._latest: dict[Hashable, _Template[T]] = {}  # by operator

    def find(self, key: Key) -> T | None:
        latest = self._latest.get(key[0])
        for follower in latest.followers if latest else ():
            if (template := follower()) and (made := template.formula(key)) is not None:
                template.account.hits += 1
                self._latest[key[0]] = template
                return made
        family = self._families.get(_outline(key, []))
        for template in family.templates if family else ():
            if (made := template.formula(key)) is not None:
                template.account.hits += 1
                self._latest[key[0]] = template
                if latest:
                    latest.followers = (ref(template), *latest.followers[: _MOST_FOLLOWERS - 1])
                return made
        return None

    def bytes_of_latest_answer(self, operator: Hashable) -> int:
        """Roughly, and with its key. Counting them would cost as much as two calls."""
        latest = self._latest.get(operator)
        return latest.answer_bytes if latest else self._families.most_bytes

    def learn(self, key: Key, made: Callable[[], T]) -> None:
        """Notes a miss. `made` gives what the ordinary way made of this key, to check a new template against."""
        numbers: list[Any] = []
        outline = _outline(key, numbers)
        family = self._families.get(outline)
        if family is None:
            return self._families.keep(outline, _Family(numbers), bytes_in(key) + 16 * len(numbers) + 512)
        family.changing |= {place for place, first in enumerate(family.first) if first != numbers[place]}
        family.misses += 1
        if family.misses < family.patience or not 0 < len(family.changing) <= _MOST_SYMBOLS or _tracing.locked():
            return None
        family.pay_for_template()
        with _tracing:
            template = self._template(key, frozenset(family.changing), made)
        if template and self._families.has_room_for(size := _bytes_held_by(template) + bytes_in(outline)):
            newest = _Template(template, family.account, bytes_in((key, template(key))))
            family.templates = [newest, *family.templates[: _MOST_TEMPLATES - 1]]
            self._families.keep(outline, family, size)
        return None

    @property
    def is_tracing(self) -> bool:
        return _tracing.locked()

    def forget(self, operator: object) -> None:
        self._latest.pop(operator, None)
        for outline, family in list(self._families.items()):
            if isinstance(outline, tuple) and outline[0] is operator:
                family.templates = []

    def clear(self) -> None:
        self._families.clear()
        self._latest.clear()

    def _template(self, key: Key, changing: frozenset[int], made: Callable[[], T]) -> "Formula | None":
        with undisturbed():
            from aclnn.core.symbolic.formula import write_formula
            from aclnn.core.symbolic.tape import Tape, Untraceable

        tape, places = Tape(), iter(range(1 << 62))
        try:
            expected = made()  # first, so that what the two runs share, such as code, is never made from symbols
            symbolic = _with_numbers(key, lambda number: tape.input(number) if next(places) in changing else number)
            template = write_formula(tape, symbolic, self._make(symbolic))
            return template if is_alike(template(key), expected) else None
        except (Untraceable, Exception):  # as where NumPy is handed a symbol; the ordinary way still serves
            return None
        finally:
            tape.close()


def _bytes_held_by(template: "Formula") -> int:
    """Its code and its constants. Equal ones of two templates are not shared."""
    constants = (value for name, value in template.__globals__.items() if name != "__builtins__")
    return _BYTES_PER_CHARACTER * len(vars(template)["source"]) + sum(map(bytes_in, constants))


def _has_numbers(tree: Any) -> bool:
    return isinstance(tree, tuple) and (len(tree) <= _LONGEST_ARRAY or isinstance(tree[0], tuple))


def _outline(tree: Key, numbers: list[Any]) -> Hashable:
    """The key with each number's type in its place. The numbers are added to the list."""
    outline: list[Any] = []
    for item in tree:
        if type(item) in _NUMBERS:
            numbers.append(item)
            outline.append(type(item))
        else:
            outline.append(_outline(item, numbers) if _has_numbers(item) else item)
    return tuple(outline)


def _with_numbers(tree: Any, change: Callable[[Any], Any]) -> Any:
    if type(tree) in _NUMBERS:
        return change(tree)
    return tuple.__new__(type(tree), [_with_numbers(item, change) for item in tree]) if _has_numbers(tree) else tree


def is_alike(a: Any, b: Any) -> bool:
    """Equal in every part, where NaN is NaN and objects that compare by identity need only have equal fields."""
    if a is b or type(a) is not type(b):
        return a is b or a == b
    if isinstance(a, tuple | dict) or dataclasses.is_dataclass(a):
        first, second = list(_parts(a)), list(_parts(b))
        return len(first) == len(second) and all(map(is_alike, first, second))
    return repr(a) == repr(b) if isinstance(a, float) else bool(a == b)


def _parts(whole: Any) -> Iterator[Any]:
    if dataclasses.is_dataclass(whole):
        return (getattr(whole, field.name) for field in dataclasses.fields(whole))
    return iter(whole.items() if isinstance(whole, dict) else whole)
