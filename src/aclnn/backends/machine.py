"""What arithmetic may ask of the processor that it is generated for."""

from aclnn.backends.builder import I8, Operand, Value, floating, vector_of


class Machine:
    """The answers that hold anywhere. A back end overrides them where its instructions do better."""

    triple: str
    cpu: str
    features: str

    converts_half = False
    """Whether `half` converts in hardware. Otherwise LLVM would call helpers that may not exist."""

    shifts_halfwords = False
    """Whether each 16-bit lane can shift by an amount of its own."""

    fuses_multiply_add = False

    def multiply_add(self, a: Value, b: Operand, c: Operand) -> Value:
        """`a * b + c`. Floats round once where the hardware has that, else twice."""
        return a.intrinsic("fma", b, c) if self.fuses_multiply_add and a.type.is_float else a * b + c

    rounds_floats = False
    """Whether `llvm.floor`, `ceil`, `trunc` and `roundeven` are instructions. Otherwise LLVM would call the library."""

    handles_exponents = False
    """Whether `scaled` and `decomposed` exist. `elementary` does without them where they do not."""

    def scaled(self, value: Value, exponent: Value) -> Value:
        """`value * 2 ** exponent`, for a whole exponent in a float. An exponent of infinity wins even over NaN."""
        raise NotImplementedError

    def decomposed(self, value: Value) -> tuple[Value, Value]:
        """A mantissa in [0.75, 1.5) and its exponent, as `elementary.reals.decomposed` describes them."""
        raise NotImplementedError

    def resized_float(self, value: Value, bits: int) -> Value:
        """In another of IEEE's widths. A NaN comes out quiet, with its sign and the top of its payload."""
        return value.cast("fpext" if bits > value.type.bits else "fptrunc", floating(bits))

    def keeping_nan(self, operand: Value, result: Value) -> Value:
        """`result`, which arithmetic made of a quiet `operand`, with the very NaN that went in."""
        return result

    def narrowed(self, value: Value, bits: int) -> Value:
        """In narrower lanes, which hold every value as an unsigned number."""
        return value.resized(bits)

    has_cheap_loads = False
    """Whether a load for each lane, from a table of some kilobytes, beats a dozen steps of arithmetic."""

    def look_up(self, table: bytes, indices: Value) -> Value:
        """`table[index]` in each lane. Unless loads are cheap, the indices are bytes and the table has at most 128."""
        start = indices.code.table(table)
        return vector_of([start.at(index.resized(64)).load(I8) for index in indices.each_lane()])
