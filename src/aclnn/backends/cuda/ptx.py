"""From a fused kernel to PTX. This needs LLVM only: no driver and no GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

from aclnn.backends import codegen, disk_cache
from aclnn.backends.builder import Module
from aclnn.backends.cuda import map_loops, reduce_loops
from aclnn.backends.cuda.compact_loops import schedule_compaction
from aclnn.backends.cuda.frame import Form, Schedule
from aclnn.backends.cuda.scan_loops import schedule_scan
from aclnn.backends.cuda.target import DEFAULT_GPU, Gpu
from aclnn.core.status import AclnnError, Status
from aclnn.ir import kernels
from aclnn.ir.kernels import LibraryCall, Pass

_SCHEDULERS: dict[type, Callable[[Any, bool], Schedule]] = {
    kernels.GuardKernel: map_loops.schedule_guard,
    kernels.MapKernel: map_loops.schedule_map,
    kernels.ScatterKernel: map_loops.schedule_scatter,
    kernels.CompactKernel: schedule_compaction,
    kernels.ReduceKernel: reduce_loops.schedule_reduction,
    kernels.ScanKernel: schedule_scan,
    kernels.RowKernel: reduce_loops.schedule_rows,
    kernels.ProductKernel: reduce_loops.schedule_product,
}


def schedule(step: Pass, aligned: bool = True) -> Schedule:
    """Unless `aligned`, it assumes no more of an address than that it suits one element."""
    if isinstance(step, LibraryCall):
        reason = f"it needs the library routine {step.routine.name.lower()}, which only the CPU back end has"
        raise AclnnError(Status.ACL_ERROR_FEATURE_UNSUPPORTED, f"{reason}; move its tensors to the CPU")
    return _SCHEDULERS[type(step)](step, aligned)


def form_source(form: Form, gpu: Gpu) -> str:
    module = Module()
    form.emit(module, gpu)
    return str(module)


@cache
def form_ptx(form: Form, gpu: Gpu = DEFAULT_GPU) -> str:
    source = form_source(form, gpu)
    return disk_cache.cached(codegen.identity(source, gpu), lambda: codegen.assembly(source, gpu).encode()).decode()
