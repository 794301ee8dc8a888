"""How a C function is declared: its prototype, beside the Python function that does its work.

That function runs in the device process. It takes pointers and the runtime's handles as integers, strings as bytes and
descriptors as their values, and reaches what a pointer points to through `pointers`. It returns None for success, or
bytes for a string, and raises `AclnnError` for any other status. Headers, libraries and stubs all derive from this.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from aclnn.core.status import HcclResult, Status

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

FORWARD, FORWARD_ONCE = "forward", "forward_once"


class Prototype(NamedTuple):
    result: str
    name: str
    parameters: tuple[tuple[str, str], ...]  # type and name


def parse(prototype: str) -> Prototype:
    head, _, listed = prototype.removesuffix(")").partition("(")
    result, _, name = head.rpartition(" ")
    parts = [parameter.rpartition(" ") for parameter in listed.split(", ") if parameter != "void"]
    return Prototype(result, name, tuple((c_type, name) for c_type, _, name in parts))


def failure_status(result: str) -> int:
    """For a failure that is neither the caller's nor the chip's."""
    if result == "HcclResult":
        return int(HcclResult.HCCL_E_INTERNAL)
    return int(Status.ACL_ERROR_INTERNAL_ERROR if result == "aclError" else Status.ACLNN_ERR_INNER)


class CFunction(NamedTuple):
    prototype: str
    api: "Api"
    call: Callable[..., Any] | None  # None if the client does all the work
    handler: str = FORWARD  # the function of client/ that begins it
    detail: int = 0  # for that function
    not_null: str = ""
    summary: str = ""
    serve_post: Callable[[bytes], None] | None = None  # for when the client does not wait

    @property
    def is_forwarded(self) -> bool:
        """Then `call` takes the arguments. Else it takes the handler's message."""
        return self.handler in (FORWARD, FORWARD_ONCE)


DECLARED: dict[str, CFunction] = {}
"""By prototype. Operators are not here: theirs derive from their own declarations."""


@dataclass(frozen=True)
class Api:
    """The functions of one header. An instance is the decorator that declares them."""

    header: str
    libraries: tuple[str, ...]

    def __call__(
        self, prototype: str, not_null: str = "", *, is_steady: bool = False
    ) -> Callable[[Implementation], Implementation]:
        """The client repeats a steady function's answer by itself, until `contexts.announce_change` is called.

        Such a function has up to three numbers and pointers, reads through none and stores through at most two.
        """

        def declare(function: Implementation) -> Implementation:
            handler = FORWARD_ONCE if is_steady else FORWARD
            DECLARED[prototype] = CFunction(prototype, self, function, handler, not_null=not_null)
            return function

        return declare

    def in_client(
        self, prototype: str, handler: str, detail: int = 0, not_null: str = "", asks: Callable[..., Any] | None = None
    ) -> None:
        """For a function that is written in C. `asks` answers what its handler sends to the device process."""
        DECLARED[prototype] = CFunction(prototype, self, asks, handler, detail, not_null)


def operator_api(header: str, library: str) -> Api:
    return Api(f"aclnnop/{header}", (f"opapi_{library}", "opapi"))


base_api = Api("acl/acl_base_rt.h", ("acl_rt", "ascendcl"))
runtime_api = Api("acl/acl_rt.h", base_api.libraries)
model_api = Api("acl/acl_mdl.h", base_api.libraries)
compiler_api = Api("acl/acl_op_compiler.h", ("acl_op_compiler",))
link_only_api = Api("acl/link_only.h", base_api.libraries)
"""What a built client needs in order to load. Only the parameters that we read are declared, so acl.h leaves it out."""
hccl_api = Api("hccl/hccl.h", ("hccl",))
hcomm_api = Api("hccl/hccl_comm.h", ("hccl", "hcomm"))
meta_api = Api("aclnn/acl_meta.h", ("nnopbase",))
aclnn_api = Api("aclnn/aclnn_base.h", meta_api.libraries)
