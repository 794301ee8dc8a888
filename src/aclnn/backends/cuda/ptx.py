"""From a fused kernel to PTX. This needs LLVM only: no driver and no GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

from aclnn.backends import codegen, disk_cache
from aclnn.backends.builder import Module
from aclnn.backends.cuda import map_loops, matrix_loops, reduce_loops, sort_loops
from aclnn.backends.cuda.compact_loops import schedule_compaction
from aclnn.backends.cuda.frame import Form, Schedule
from aclnn.backends.cuda.offers import Gemm
from aclnn.backends.cuda.scan_loops import schedule_scan
from aclnn.backends.cuda.target import DEFAULT_GPU, Gpu
from aclnn.ir import exchanges, kernels
from aclnn.ir.graph import Routine
from aclnn.ir.kernels import LibraryCall, Pass, TunedPass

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
_ROUTINES = {Routine.ARGSORT: sort_loops.schedule_argsort, Routine.SOLVE_LOWER: matrix_loops.schedule_solve}


def is_generated(step: Pass) -> bool:
    """Whether it runs code of our own. The others are cuBLAS's products, and exchanges with other ranks."""
    if isinstance(step, LibraryCall):
        return step.routine not in exchanges.ROUTINES
    return not (isinstance(step, TunedPass) and isinstance(step.settings, Gemm))


def schedule(step: Pass, aligned: bool = True) -> Schedule:
    """Unless `aligned`, it assumes no more of an address than that it suits one element."""
    if isinstance(step, LibraryCall):
        return _ROUTINES.get(step.routine, matrix_loops.schedule_factorisation)(step)
    if isinstance(step, TunedPass):
        return sort_loops.schedule_ordering(step)
    return _SCHEDULERS[type(step)](step, aligned)


def form_source(form: Form, gpu: Gpu) -> str:
    module = Module()
    form.emit(module, gpu)
    return str(module)


@cache
def form_ptx(form: Form, gpu: Gpu = DEFAULT_GPU) -> str:
    source = form_source(form, gpu)
    return disk_cache.cached(codegen.identity(source, gpu), lambda: codegen.assembly(source, gpu).encode()).decode()
