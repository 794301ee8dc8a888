"""Where a cross product is too dear, `make test` runs a fixed share of it, and `make test-all` the whole.

A member's place in the draw follows from its own name, so a new operator changes little of what the others run.
"""

import hashlib
import os
from collections import defaultdict

IS_WHOLE = bool(os.environ.get("ACLNN_TEST_ALL"))


def lot(*names):
    return hashlib.blake2b(repr(names).encode(), digest_size=8).digest()


def drawn(names, count):
    """`count` of them, in their order, however many there come to be."""
    kept = set(names if IS_WHOLE else sorted(names, key=lot)[:count])
    return [name for name in names if name in kept]


def covering(members):
    """Few of the names, among which each of their traits occurs. `members` maps a name to a set of traits."""
    names, lacked = sorted(members, key=lot), set().union(*members.values())
    while lacked:
        best = max(names, key=lambda name: len(members[name] & lacked))
        lacked -= members[best]
        yield best


def left_out(items, one_in=None):
    """Of a test marked `share`, each value on each axis is kept once. `share(n)` keeps any n variants instead.

    Any other test keeps `one_in` so many of its variants, and at least that many.
    """
    tests = defaultdict(dict)
    for item in () if IS_WHOLE else items:
        tests[item.parent, item.originalname][item.name] = item
    for variants in tests.values():
        kept = variants
        if mark := next(iter(variants.values())).get_closest_marker("share"):
            kept = drawn(variants, *mark.args) if mark.args else covering({n: _traits(x) for n, x in variants.items()})
        elif one_in:
            kept = drawn(variants, max(one_in, len(variants) // one_in))
        yield from (variants[name] for name in variants.keys() - kept)


def _traits(item):
    """Each `parametrize` is an axis. If there is only one, each of its columns is."""
    axes = [mark.args[0] for mark in item.iter_markers("parametrize")]
    axes = [(names,) if isinstance(names, str) else names for names in (axes if axes[1:] else axes[0])]
    return {(names, repr([item.callspec.params[name] for name in names])) for names in axes}
