"""The C++ types in which CANN's samples hold narrow floats on the host, by header."""

_FP16_T = """\
#ifdef __cplusplus
namespace op {
struct fp16_t {
    uint16_t val;
    fp16_t() : val(0) {}
    fp16_t(uint16_t bits) : val(bits) {}
    fp16_t(int value) : val(aclFloatToFloat16(static_cast<float>(value))) {}
    fp16_t(float value) : val(aclFloatToFloat16(value)) {}
    fp16_t(double value) : val(aclFloatToFloat16(static_cast<float>(value))) {}
    operator float() const { return aclFloat16ToFloat(val); }
};
}
#endif"""

# As CANN's do, these round to the width of a normal number, and then cut a subnormal one short. NaN gives the largest.
_FINITE = """\
#ifdef __cplusplus
namespace op {{
struct {name} {{
    struct FromBitsTag {{}};
    static constexpr FromBitsTag FromBits() {{ return FromBitsTag(); }}
    uint8_t value;
    constexpr {name}() : value(0) {{}}
    constexpr {name}(uint8_t bits, FromBitsTag) : value(bits & ({sign} | {largest})) {{}}
    {name}(float real) : value({largest}) {{
        if (real != real) return;
        uint32_t bits;
        __builtin_memcpy(&bits, &real, sizeof bits);
        uint32_t kept = ((bits & 0x7fffffff) + {half} - 1 + (bits >> {dropped} & 1)) >> {dropped} << {dropped};
        __builtin_memcpy(&real, &kept, sizeof real);
        while (Magnitude(value) > real) value--;
        if (bits >> 31) value |= {sign};
    }}
    operator float() const {{ return value & {sign} ? -Magnitude(value & {largest}) : Magnitude(value); }}
    operator double() const {{ return operator float(); }}

private:
    static float Magnitude(int code) {{
        static const float magnitudes[] = {{{magnitudes}}};
        return magnitudes[code];
    }}
}};
}}
#endif"""


def _finite(exponent_bits: int, fraction_bits: int) -> tuple[str, str]:
    """A format with neither infinity nor NaN."""
    width, steps = 1 + exponent_bits + fraction_bits, 1 << fraction_bits
    sign, bias, dropped = 1 << (width - 1), max(2 ** (exponent_bits - 1) - 1, 1), 23 - fraction_bits
    fields = (divmod(code, steps) for code in range(sign))
    magnitudes = [(bool(exponent) + fraction / steps) * 2 ** (max(exponent, 1) - bias) for exponent, fraction in fields]
    return f"aclnn/opdev/float{width}_e{exponent_bits}m{fraction_bits}.h", _FINITE.format(
        name=f"Float{width}E{exponent_bits}M{fraction_bits}",
        sign=sign,
        largest=sign - 1,
        dropped=dropped,
        half=1 << (dropped - 1),
        magnitudes=", ".join(map(str, magnitudes)),
    )


HOST_FLOATS = dict([("aclnn/opdev/fp16_t.h", _FP16_T), _finite(2, 1), _finite(1, 2), _finite(2, 3), _finite(3, 2)])
