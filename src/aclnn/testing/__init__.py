"""Golden data for people who write kernels: seeded inputs, the same bytes on every CPU, and comparison."""

from aclnn.testing.comparison import assert_close, compare
from aclnn.testing.random_inputs import random
from aclnn.testing.report import Comparison
from aclnn.testing.same_bytes import reproducible

__all__ = ["Comparison", "assert_close", "compare", "random", "reproducible"]
