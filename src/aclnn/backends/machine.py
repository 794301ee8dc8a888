"""What arithmetic may ask of the processor that it is generated for."""

from aclnn.backends.builder import I8, I32, Type, Value


class Machine:
    """The answers that hold anywhere. A back end overrides them where its instructions do better."""

    converts_half = False
    """Whether `half` converts in hardware. Otherwise LLVM would call helpers that may not exist."""

    shifts_halfwords = False
    """Whether each 16-bit lane can shift by an amount of its own."""

    def narrowed(self, value: Value, bits: int) -> Value:
        """In narrower lanes, which hold every value as an unsigned number."""
        return value.resized(bits)

    def gather(self, pointers: Value, element: Type) -> Value:
        code, result = pointers.code, element.times(pointers.type.lanes)
        if result.lanes == 1:
            return pointers.lane(0).load(result)
        everywhere = code.constant(Type("i1", 1, result.lanes), 1)
        name = f"llvm.masked.gather.{result.suffix}.{pointers.type.suffix}"
        return code.call(result, name, pointers, code.constant(I32, 1), everywhere, code.constant(result, 0))

    def look_up(self, table: bytes, indices: Value) -> Value:
        """`table[index]` in each byte lane. The table has at most 128 entries, and the indices lie inside it."""
        return self.gather(indices.code.table(table).at(indices.resized(64)), I8)
