"""The operators, found by `registry`. Each gets the means to declare, check and compose a call from here."""

from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.level0.composer import Composer, require_copyable
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step, step_failed
from aclnn.ops.declaration import Operator, Results, declare_in_place, operator
