"""Executors: what phase 1 hands to phase 2, and how one is kept and pointed at new memory."""

from aclnn.core.status import AclnnError, Status, invalid
from aclnn.device.handles import Handles
from aclnn.plans.plan import Plan
from aclnn.toolkit.api.descriptors import tensor_lists, tensors
from aclnn.toolkit.declaration import meta_api


class PlannedCall:
    """It refers to the caller's descriptors, and reads their addresses anew in each phase 2."""

    __slots__ = ("is_repeatable", "plan", "tensor_handles")

    def __init__(self, plan: Plan, tensor_handles: list[int]) -> None:
        self.plan, self.tensor_handles, self.is_repeatable = plan, tensor_handles, False

    def addresses(self) -> list[int]:
        try:
            return [tensors[handle].address for handle in self.tensor_handles]
        except AclnnError as error:
            named = zip(self.plan.names, self.tensor_handles, strict=True)
            name = next(name for name, handle in named if handle not in tensors)
            raise invalid(f"{name}: {error.reason}; descriptors must last until phase 2 returns") from None


executors: Handles[PlannedCall] = Handles(
    "aclOpExecutor",
    Status.ACLNN_ERR_PARAM_NULLPTR,
    Status.ACLNN_ERR_PARAM_INVALID,
    ended_by="destroyed, or consumed by phase 2 (aclSetAclOpExecutorRepeatable keeps one for more runs)",
)


@meta_api("aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor)")
def set_repeatable(handle: int) -> None:
    call = executors[_not_null("executor", handle)]
    if obstacle := _obstacle_to_repeating(call):
        raise AclnnError(Status.ACLNN_ERR_INNER, f"this {call.plan.name} can run only once, because {obstacle}")
    call.is_repeatable = True


def _obstacle_to_repeating(call: PlannedCall) -> str | None:
    plan = call.plan
    if plan.shrinking_slot is not None:
        return "the shape of its output depends on the data"
    if plan.copies_between_arguments:
        return "a card does it with a memory copy"
    firsts = [base + spec.offset_bytes for base, spec in zip(call.addresses(), plan.specs, strict=True)]
    if not plan.kernels and any(firsts[slot] and firsts.count(firsts[slot]) > 1 for slot in plan.written_slots):
        return "it copies a tensor onto itself"
    return None


@meta_api("aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor)")
def destroy_executor(handle: int) -> None:
    executors.remove(_not_null("executor", handle))


def rebind(executor: int, index: int, tensor: int, address: int) -> None:
    """As in CANN, the index is ignored, and the address changes before the executor is checked."""
    tensors[_not_null("tensor", tensor)].address = address
    executors[_not_null("executor", executor)]


def rebind_in_list(executor: int, index: int, place: int, tensor_list: int, address: int) -> None:
    members = tensor_lists[_not_null("tensors", tensor_list)]
    if place >= len(members):
        raise invalid(f"relativeIndex is {place}, but the list has {len(members)} tensors")
    rebind(executor, index, members[place], address)


def _not_null(name: str, handle: int) -> int:
    if not handle:
        raise AclnnError(Status.ACLNN_ERR_INNER_NULLPTR, f"{name} is null")
    return handle


for _prefix in ("aclSet", "AclSet"):
    for _group in ("", "Input", "Output"):
        meta_api(
            f"aclnnStatus {_prefix}{_group}TensorAddr("
            "aclOpExecutor* executor, const size_t index, aclTensor* tensor, void* addr)"
        )(rebind)
        meta_api(
            f"aclnnStatus {_prefix}Dynamic{_group}TensorAddr("
            "aclOpExecutor* executor, size_t irIndex, const size_t relativeIndex, aclTensorList* tensors, void* addr)"
        )(rebind_in_list)
