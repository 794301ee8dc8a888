"""Executors live in the client (see client/executors.c), and each refers to a plan that is kept here."""

from aclnn.core.status import AclnnError, Status
from aclnn.plans.plan import Plan
from aclnn.toolkit.declaration import meta_api

plans: dict[int, Plan] = {}
"""By the client's number for each, until it says to forget it."""


def words_in(message: bytes) -> list[int]:
    """After its heading."""
    return memoryview(message)[8:].cast("Q").tolist()


def _require_repeatable(message: bytes) -> None:
    number, *bases = words_in(message)
    plan = plans[number]
    if obstacle := _obstacle_to_repeating(plan, bases):
        raise AclnnError(Status.ACLNN_ERR_INNER, f"this {plan.name} can run only once, because {obstacle}")


def _obstacle_to_repeating(plan: Plan, bases: list[int]) -> str | None:
    if plan.shrinking:
        return "the shape of its output depends on the data"
    if plan.copies_between_arguments:
        return "a card does it with a memory copy"
    firsts = [base + spec.offset_bytes for base, spec in zip(bases, plan.specs, strict=True)]
    if not plan.kernels and any(firsts[slot] and firsts.count(firsts[slot]) > 1 for slot in plan.written_slots):
        return "it copies a tensor onto itself"
    return None


meta_api.in_client(
    "aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor)", "set_repeatable", asks=_require_repeatable
)
meta_api.in_client("aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor)", "destroy_executor")

for _prefix in ("aclSet", "AclSet"):
    for _group in ("", "Input", "Output"):
        meta_api.in_client(
            f"aclnnStatus {_prefix}{_group}TensorAddr("
            "aclOpExecutor* executor, const size_t index, aclTensor* tensor, void* addr)",
            "rebind",
        )
        meta_api.in_client(
            f"aclnnStatus {_prefix}Dynamic{_group}TensorAddr("
            "aclOpExecutor* executor, size_t irIndex, const size_t relativeIndex, aclTensorList* tensors, void* addr)",
            "rebind_in_list",
        )
