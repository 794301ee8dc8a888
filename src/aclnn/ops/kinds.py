"""The kinds of parameter. Python's, C's and the trace's readers go by a kind's row, never by its name."""

import struct
from enum import Enum, auto


class Item(Enum):
    """What a parameter holds one of, or several."""

    TENSOR = auto()
    SCALAR = auto()
    DTYPE = auto()
    TEXT = auto()
    TRUTH = auto()
    INTEGER = auto()
    REAL = auto()

    __hash__ = object.__hash__  # Enum's own is slow


class ParamKind(Enum):
    """The C type, its item, the `struct` letter of one item in C, and for a sequence the most items that we take.

    Those limits are ours, not CANN's: phase 1 takes seconds at these lengths.
    """

    TENSOR = "aclTensor*", Item.TENSOR, "P"
    TENSOR_LIST = "aclTensorList*", Item.TENSOR, "P", 1 << 14
    SCALAR = "aclScalar*", Item.SCALAR, "P"
    SCALAR_LIST = "aclScalarList*", Item.SCALAR, "P", 1 << 14
    INT_ARRAY = "aclIntArray*", Item.INTEGER, "q", 1 << 20
    FLOAT_ARRAY = "aclFloatArray*", Item.REAL, "f", 1 << 20
    BOOL_ARRAY = "aclBoolArray*", Item.TRUTH, "?", 1 << 20
    STRING = "char*", Item.TEXT, "P"
    DTYPE = "aclDataType", Item.DTYPE, "i"
    BOOL = "bool", Item.TRUTH, "?"
    INT8 = "int8_t", Item.INTEGER, "b"
    INT = "int", Item.INTEGER, "i"
    INT32 = "int32_t", Item.INTEGER, "i"
    INT64 = "int64_t", Item.INTEGER, "q"
    UINT8 = "uint8_t", Item.INTEGER, "B"
    UINT32 = "uint32_t", Item.INTEGER, "I"
    UINT64 = "uint64_t", Item.INTEGER, "Q"
    FLOAT = "float", Item.REAL, "f"
    DOUBLE = "double", Item.REAL, "d"

    __hash__ = object.__hash__

    def __init__(self, c_type: str, item: Item, letter: str, most_items: int = 0) -> None:
        self.c_type, self.item, self.letter, self.most_items = c_type, item, letter, most_items
        self.is_sequence, self.is_pointer = bool(most_items), c_type.endswith("*")
        self.bits = 8 * struct.calcsize(letter)
        lowest = 0 if letter.isupper() else -(1 << self.bits - 1)
        self.integers = range(lowest, lowest + (1 << self.bits))

    @property
    def spelling(self) -> str:
        """In a signature: `Tensor` for `aclTensor*`."""
        return self.c_type[3:].rstrip("*") if self.c_type.startswith("acl") else self.c_type
