"""A descriptor of memory, as `aclTensor` is."""

import sys
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from aclnn.core import dlpack, views
from aclnn.core.dtypes import DType, DTypeLike, Kind, as_dtype, numpy_dtype
from aclnn.core.spec import Shape, ShapeLike, Spec, describe_view, make_spec
from aclnn.core.status import invalid

read_observers: list[Callable[[str, "Tensor"], None]] = []
"""Told of each method that hands a tensor's values to the host."""

bounds_observers: list[Callable[[str, str], None]] = []
"""Told of each view that is refused for leaving its buffer: the function that refused it, and why."""


class Memory:
    """A range of bytes that stays valid as long as `owner` lives."""

    __slots__ = ("address", "current_stream", "device", "owner", "size", "writable")

    def __init__(self, address: int, size: int, writable: bool, owner: object) -> None:
        self.address, self.size, self.writable, self.owner = address, size, writable, owner
        self.device: int | None = None  # the GPU that holds it
        self.current_stream: Callable[[int], int] | None = None  # asks its library, given that GPU

    def readable(self, start: int, size: int) -> "Memory":
        """A part of it, or of a copy if it is not on the host."""
        return Memory(self.address + start, size, self.writable, self.owner)

    def require_valid(self) -> None:
        """Raises if the owner has moved or dropped the bytes. Only some libraries let it."""

    def finish_work(self) -> None:
        """Waits for what a GPU has queued on it."""

    def note_written(self) -> None:
        """Tells an owner that keeps track of changes."""

    def require_holds(self, spec: Spec) -> None:
        low, high = (spec.offset_bytes + bound for bound in spec.byte_reach)
        if spec.size and (low < 0 or high > self.size):
            reason = f"{describe_view(spec)} reaches bytes {low} to {high - 1}, outside its buffer of {self.size} bytes"
            for observer in bounds_observers:
                observer(sys._getframe(1).f_code.co_name, f"{reason} at {self.address:#x}")
            raise invalid(reason)


class TorchMemory(Memory):
    """PyTorch can resize a storage under a tensor that is still referenced."""

    __slots__ = ("tensor",)
    tensor: Any

    def note_written(self) -> None:
        note_torch_write(self.tensor)

    def require_valid(self) -> None:
        storage: Any = self.owner
        start = storage.data_ptr()
        if self.size and not (start and start <= self.address <= start + storage.nbytes() - self.size):
            raise invalid("a PyTorch tensor's storage was resized or freed, and no longer holds the tensor")


def torch_memory(tensor: Any, address: int, size: int, kind: type[TorchMemory] = TorchMemory) -> Memory:
    """Bytes of a tensor's storage. It holds the storage, because the tensor can be pointed at another."""
    memory = kind(address, size, not tensor.requires_grad, tensor.untyped_storage())
    memory.tensor = tensor
    memory.require_valid()
    return memory


def note_torch_write(tensor: Any) -> None:
    """Lets autograd notice if it had saved the old values."""
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def memory_of(buffer: Any) -> Memory:
    """The bytes of a contiguous array or of anything with the buffer protocol."""
    if isinstance(buffer, Tensor) and buffer.device != "cpu":
        raise invalid(f"a buffer must be on the CPU, and this is on {buffer.device}")
    if isinstance(buffer, Tensor):
        buffer = buffer._bytes()  # only for the address: nothing is read
    elif hasattr(buffer, "untyped_storage"):
        is_plain = buffer.layout is sys.modules["torch"].strided and not (buffer.is_conj() or buffer.is_neg())
        if not (is_plain and buffer.is_cpu and buffer.is_contiguous()):
            raise invalid("a PyTorch tensor that serves as a buffer must be dense, contiguous, resolved and on the CPU")
        return torch_memory(buffer, buffer.data_ptr(), buffer.nbytes)
    elif not isinstance(buffer, np.ndarray):
        try:
            buffer = np.asarray(memoryview(buffer))
        except TypeError:
            raise TypeError(
                f"expected a buffer, such as an array or a bytearray, not {type(buffer).__name__}"
            ) from None
    if buffer.dtype.hasobject:
        raise TypeError("expected a buffer of plain bytes, not an array of Python objects")
    if not buffer.flags.forc:
        raise invalid("the buffer is not contiguous; pass its whole storage and describe the view with strides")
    return Memory(buffer.ctypes.data, buffer.nbytes, buffer.flags.writeable, buffer)


class Tensor:
    """A dtype, shape and layout over a buffer. Make one with `from_buffer` or `meta`."""

    __slots__ = ("_memory", "_spec")
    _memory: Memory | None
    _spec: Spec

    def __init__(self, *arguments: object, **options: object) -> None:
        raise TypeError("make a Tensor with Tensor.from_buffer or Tensor.meta")

    @staticmethod
    def from_buffer(
        buffer: Any,
        dtype: DTypeLike,
        shape: ShapeLike,
        strides: ShapeLike | None = None,
        offset: SupportsIndex = 0,
        *,
        format: str = "ND",
        storage_shape: ShapeLike | None = None,
    ) -> "Tensor":
        """A view of `buffer`, without a copy. Strides and offset count elements."""
        spec = make_spec(dtype, shape, strides, offset, format, storage_shape)
        memory = memory_of(buffer)
        if isinstance(memory.owner, np.ndarray):
            _require_meaning_kept(memory.owner.dtype, spec.dtype)
        memory.require_holds(spec)
        return make_tensor(spec, memory)

    @staticmethod
    def meta(
        dtype: DTypeLike,
        shape: ShapeLike,
        strides: ShapeLike | None = None,
        offset: SupportsIndex = 0,
        *,
        format: str = "ND",
        storage_shape: ShapeLike | None = None,
    ) -> "Tensor":
        """A tensor without memory: it can be planned with, but not run."""
        return make_tensor(make_spec(dtype, shape, strides, offset, format, storage_shape), None)

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def shape(self) -> Shape:
        return self._spec.shape

    @property
    def strides(self) -> Shape:
        return self._spec.strides

    @property
    def offset(self) -> int:
        return self._spec.offset

    @property
    def format(self) -> str:
        return self._spec.format.name

    @property
    def storage_shape(self) -> Shape:
        return self._spec.storage_shape

    @property
    def device(self) -> str:
        """ "cpu", or a GPU such as "cuda:0"."""
        return "cpu" if self._memory is None or self._memory.device is None else f"cuda:{self._memory.device}"

    def numpy(self) -> NDArray[Any]:
        """The values: a view, or an exact copy in a wider type where NumPy and ml_dtypes lack this one.

        Of a tensor on a GPU, this and `raw` give a read-only copy.
        """
        for observer in read_observers:
            observer("Tensor.numpy", self)
        memory, first = self._on_host()
        return views.values(self._spec, first, memory.owner, memory.writable)

    def raw(self) -> NDArray[np.uint8]:
        """A view of the bytes from the lowest element to the highest, as a card would hold them."""
        for observer in read_observers:
            observer("Tensor.raw", self)
        return self._bytes()

    def _bytes(self) -> NDArray[np.uint8]:
        memory, _ = self._on_host()
        return views.byte_view(memory.address, memory.size, memory.owner, memory.writable)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._require_memory().device
        return dlpack.CPU if device is None else (2, device)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        here = self.__dlpack_device__()
        wanted = here if dl_device is None else tuple(dl_device)
        is_copy = bool(copy) or wanted != here
        if is_copy and (wanted != dlpack.CPU or copy is False):
            raise BufferError("an aclnn.Tensor is shared where it is, or as a copy on the CPU")
        shared = self._copied() if is_copy else self
        memory = shared._require_memory()
        if stream != -1:
            memory.finish_work()
        return dlpack.export(shared._spec, shared._first_address(), memory, wanted, max_version, is_copy=is_copy)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and (numpy_dtype(self.dtype) is None or self.device != "cpu"):
            raise ValueError(f"NumPy cannot hold {self.dtype} values without a copy")
        return np.array(self.numpy(), dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        # By value: an address means nothing in another process.
        if self._memory is None:
            return make_tensor, (self._spec, None)
        return _unpickle, (self._spec_of_raw(), self.raw().copy())

    def __repr__(self) -> str:
        facts = f"dtype={self.dtype}, shape={self.shape}"
        if not self._spec.is_contiguous:
            facts += f", strides={self.strides}"
        if self.format != "ND":
            facts += f", format={self.format}"
        if self._memory is None:
            return f"Tensor.meta({facts})"
        if self.dtype.kind is Kind.OPAQUE:
            return f"Tensor({facts})"
        _held, first = self._on_host()
        facts += "" if self.device == "cpu" else f", device={self.device}"
        return f"Tensor({views.printed(self._spec, first, indent=len('Tensor('))}, {facts})"

    def _copied(self) -> "Tensor":
        """A writable copy on the host: dense, unless two elements share a byte."""
        if self._spec.stored_bits < 8:
            return make_tensor(self._spec_of_raw(), memory_of(self.raw().copy()))
        _held, first = self._on_host()
        spec = make_spec(self.dtype, self.shape, unpacked=self._spec.unpacked)
        return make_tensor(spec, memory_of(views.element_view(self._spec, first).flatten()))

    def _spec_of_raw(self) -> Spec:
        elements_before = -self._spec.byte_reach[0] * 8 // self._spec.stored_bits
        return make_spec(self.dtype, self.shape, self.strides, elements_before, self.format, None, self._spec.unpacked)

    def _on_host(self) -> tuple[Memory, int]:
        """The bytes of the view, and the address of its first element among them."""
        low, high = self._spec.byte_reach
        memory = self._require_memory().readable(self._spec.offset_bytes + low, high - low)
        return memory, memory.address - low

    def _first_address(self) -> int:
        return self._require_memory().address + self._spec.offset_bytes

    def _require_memory(self) -> Memory:
        if self._memory is None:
            raise invalid("a meta tensor has no memory; make it with Tensor.from_buffer")
        self._memory.require_valid()
        return self._memory


def make_tensor(spec: Spec, memory: Memory | None) -> Tensor:
    """The caller vouches that the memory holds the view."""
    tensor = object.__new__(Tensor)
    tensor._spec, tensor._memory = spec, memory
    return tensor


def _unpickle(spec: Spec, raw: NDArray[np.uint8]) -> Tensor:
    return make_tensor(spec, memory_of(raw))


def _require_meaning_kept(stored: "np.dtype[Any]", dtype: DType) -> None:
    """Refuses arrays whose bytes, read as `dtype`, would not be the values that they show."""
    if not stored.isnative:
        raise invalid("the buffer is big-endian, and tensors are little-endian; convert it with astype first")
    if dtype.bits < 8 and stored.name.startswith(("int4", "float4")) and as_dtype(stored) is dtype:
        raise invalid(
            f"the buffer holds one {stored.name} to a byte, but {dtype} tensors pack two; "
            "pass the array itself wherever a tensor is expected"
        )
