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


def left_out(items):
    """Of a test marked `share`, each value of each parameter is kept once. `share(n)` keeps any n variants instead."""
    variants = defaultdict(dict)
    for item in () if IS_WHOLE else items:
        if mark := item.get_closest_marker("share"):
            variants[item.path, item.originalname, mark.args][item.name] = item
    for (_, _, count), named in variants.items():
        kept = set(drawn(named, *count) if count else covering({name: _traits(named[name]) for name in named}))
        yield from (item for name, item in named.items() if name not in kept)


def _traits(item):
    return {(name, repr(value)) for name, value in item.callspec.params.items()}
