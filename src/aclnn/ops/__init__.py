"""The operators, found by `registry`. Each gets the means to declare, check and compose a call from here."""

from aclnn.core.status import AclnnError, Status, invalid, undefined, unsupported
from aclnn.level0 import kernels
from aclnn.level0.composer import Composer, Interim, require_copyable
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step, kernel_refused, step_failed
from aclnn.ops.declaration import Operator, Results, declare_in_place, imply, operator
