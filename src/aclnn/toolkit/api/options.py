"""Settings that a client makes and reads back. Only the precision of single operators follows them: our results are
always deterministic, no kernel is compiled from a graph, and none is stopped for taking long."""

from aclnn.core.status import unsupported
from aclnn.device.contexts import current_context, find_stream
from aclnn.toolkit.api.refusals import require, require_value
from aclnn.toolkit.c_types import ENUMS
from aclnn.toolkit.declaration import compiler_api, runtime_api
from aclnn.toolkit.pointers import store_bytes, store_uint64

_NEVER = 2**64 - 1
_COMPILE_OPTIONS = ENUMS["aclCompileOpt"]
# Before A2 a card's default is "enable", which would send all calls down the path that we serve only in part.
_compile_options = {_COMPILE_OPTIONS["ACL_OP_JIT_COMPILE"]: b"disable"}
_system_options = dict.fromkeys(ENUMS["aclSysParamOpt"].values(), 0)


@compiler_api("aclError aclSetCompileopt(aclCompileOpt opt, const char* value)", not_null="value")
def set_compile_option(option: int, value: bytes) -> None:
    require(option in _COMPILE_OPTIONS.values(), f"opt is {option}, which is no aclCompileOpt")
    _compile_options[option] = value


def compile_option(name: str) -> str:
    """Empty if it has not been set, or there is none of that name."""
    return _compile_options.get(_COMPILE_OPTIONS.get(name, -1), b"").decode(errors="replace")


@compiler_api("size_t aclGetCompileoptSize(aclCompileOpt opt)")
def compile_option_size(option: int) -> int:
    return len(_compile_options[option]) + 1 if option in _compile_options else 0


@compiler_api("aclError aclGetCompileopt(aclCompileOpt opt, char* value, size_t length)", not_null="value")
def get_compile_option(option: int, value: int, length: int) -> None:
    if option not in _compile_options:
        raise unsupported(f"the default of the compile option {option}")
    require(length >= compile_option_size(option), f"length is {length}, but must be {compile_option_size(option)}")
    store_bytes(value, _compile_options[option] + b"\0")


def _require_system_option(option: int, value: int = 0) -> None:
    require(option in _system_options, f"opt is {option}, which is no aclSysParamOpt")
    require_value(0 <= value <= 3, f"value is {value}, but must be from 0 to 3")


@runtime_api("aclError aclrtSetSysParamOpt(aclSysParamOpt opt, int64_t value)")
def set_system_option(option: int, value: int) -> None:
    _require_system_option(option, value)
    _system_options[option] = value


@runtime_api("aclError aclrtGetSysParamOpt(aclSysParamOpt opt, int64_t* value)", not_null="value")
def get_system_option(option: int, value: int) -> None:
    _require_system_option(option)
    store_uint64(value, _system_options[option])


@runtime_api("aclError aclrtCtxSetSysParamOpt(aclSysParamOpt opt, int64_t value)")
def set_context_option(option: int, value: int) -> None:
    _require_system_option(option, value)
    current_context()


@runtime_api("aclError aclrtSetOpExecuteTimeOut(uint32_t timeout)")
@runtime_api("aclError aclrtSetOpWaitTimeout(uint32_t timeout)")
def set_timeout(seconds: int) -> None:
    """Time here says nothing about time on a card, so no launch or wait is cut short."""


@runtime_api("aclError aclrtSetOpExecuteTimeOutV2(uint64_t timeout, uint64_t* actualTimeout)", not_null="actualTimeout")
def set_fine_timeout(microseconds: int, actual: int) -> None:
    current_context()
    store_uint64(actual, _NEVER)


@runtime_api("aclError aclrtSetStreamOverflowSwitch(aclrtStream stream, uint32_t flag)")
def set_overflow_switch(stream: int, flag: int) -> None:
    """It only lets a later operator ask whether anything overflowed, and we have no such operator."""
    require(flag in (0, 1), f"flag is {flag}, but must be 0 or 1")
    find_stream(stream)
