"""CANN's older way to run an operator, by its type's name. torch_npu still takes it for some calls.

`descriptions` and `execution` are its C functions. The operators that we serve are in `table/`.
"""

from aclnn.toolkit.api.single_operators import descriptions, execution

__all__ = ["descriptions", "execution"]
