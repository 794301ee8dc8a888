"""cuBLAS as its manual describes it, for the simulator. What that leaves open or calls unsupported is a failure."""

from ctypes import POINTER, c_double, c_float, c_int, c_int64, c_uint64
from types import SimpleNamespace

import ml_dtypes
import numpy as np

TYPES = {0: np.float32, 1: np.float64, 2: np.float16, 3: np.int8, 10: np.int32, 14: ml_dtypes.bfloat16}
# By the types of the sums, the sides and the result: that of alpha and beta.
SCALES = {(68, *pair): c_float for pair in [(0, 0), (2, 0), (2, 2), (14, 0), (14, 14)]}
SCALES |= {(70, 1, 1): c_double, (72, 3, 10): c_int}


class SimulatedCublas:
    def __init__(self):
        self._handles = []

    def _handle(self, number):
        handle = self._handles[number - 1]
        assert handle.context == self.context_stack[-1], "a handle belongs to one device"
        return handle

    def cublasCreate_v2(self, handle: POINTER(c_uint64)):
        self._handles.append(SimpleNamespace(context=self.context_stack[-1], stream=0, mode=0, workspace=None))
        handle[0] = len(self._handles)

    def cublasSetMathMode(self, handle: c_uint64, mode: c_int):
        self._handle(handle).mode = mode

    def cublasSetStream_v2(self, handle: c_uint64, stream: c_uint64):
        self._handle(handle).stream, self._handle(handle).workspace = stream, None

    def cublasSetWorkspace_v2(self, handle: c_uint64, address: c_uint64, size: c_uint64):
        assert address % 256 == 0
        self._handle(handle).workspace = address, size

    def _matrices(self, address, kind, lead, stride, count, rows, columns):
        size = np.dtype(TYPES[kind]).itemsize
        assert lead >= rows and stride >= 0 and address % size == 0
        content = self.bytes_at(address, ((count - 1) * stride + (columns - 1) * lead + rows) * size)
        return np.ndarray((count, rows, columns), TYPES[kind], content, strides=(stride * size, size, lead * size))

    def cublasGemmStridedBatchedEx(
        self,
        handle: c_uint64,
        turns_a: c_int,
        turns_b: c_int,
        m: c_int,
        n: c_int,
        k: c_int,
        alpha: c_uint64,
        a: c_uint64,
        a_type: c_int,
        a_lead: c_int,
        a_stride: c_int64,
        b: c_uint64,
        b_type: c_int,
        b_lead: c_int,
        b_stride: c_int64,
        beta: c_uint64,
        c: c_uint64,
        c_type: c_int,
        c_lead: c_int,
        c_stride: c_int64,
        count: c_int,
        sums: c_int,
        algorithm: c_int,
    ):
        state, scale = self._handle(handle), SCALES[sums, a_type, c_type]
        assert a_type == b_type and {turns_a, turns_b} <= {0, 1} and algorithm == -1
        assert state.mode == 16, "partial sums must not be rounded to 16 bits, nor FLOAT to TF32"
        assert (scale.from_address(alpha).value, scale.from_address(beta).value) == (1, 0)
        assert a_type != 14 or self.capability >= (8, 0)
        assert count == 1 or c_stride >= c_lead * n, "the results overlap"
        if a_type == 3:
            assert (turns_a, turns_b) == (1, 0)
            assert not any(number % 4 for number in (a, b, a_lead, b_lead, a_stride, b_stride, c_lead, m, k))
        workspace = state.workspace

        def multiply():
            self.bytes_at(*workspace)[::256] = 0xCD
            left = self._matrices(a, a_type, a_lead, a_stride, count, *((k, m) if turns_a else (m, k)))
            right = self._matrices(b, b_type, b_lead, b_stride, count, *((n, k) if turns_b else (k, n)))
            result = self._matrices(c, c_type, c_lead, c_stride, count, m, n)
            assert not (np.shares_memory(result, left) or np.shares_memory(result, right))
            left, right = (x.astype("f8").swapaxes(1, 1 + turns) for x, turns in ((left, turns_a), (right, turns_b)))
            with np.errstate(all="ignore"):
                result[...] = (left @ right).astype(scale)

        self.launches.append(("cublas", state.stream, state.context - 0x100))
        self.queues[state.stream].append(multiply)
