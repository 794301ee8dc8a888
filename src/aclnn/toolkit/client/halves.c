/* CANN's FLOAT16 converters, which programs call for each element. They saturate, and know no infinity or NaN.
 * Integers do the rounding, so the program's floating-point mode has no say. */
#include "client.h"

enum { LARGEST_HALF = 0x7BFF, HALF_SIGN = 0x8000, DROPPED_BITS = 52 - 10, LOWEST_NORMAL = 1023 - 14 };

bool half_to_float(Caller *caller) {
    uint32_t code = caller->arguments[0], exponent = code >> 10 & 31, fraction = code & 1023;
    double size =
        (double)((uint64_t)(exponent ? 1024 + fraction : fraction) << (exponent ? exponent - 1 : 0)) * 0x1p-24;
    caller->result = (AclnnWord){.real = size}.bits | (uint64_t)(code >> 15) << 63;
    return true;
}

bool float_to_half(Caller *caller) {
    uint64_t bits = caller->arguments[0], exponent = bits >> 52 & 2047, code = 0;
    uint64_t below = exponent < LOWEST_NORMAL ? LOWEST_NORMAL - exponent : 0, shift = DROPPED_BITS + below;
    if (shift < 64) {
        uint64_t significand = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
        uint64_t nearest_even = (significand + (UINT64_C(1) << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
        code = ((exponent + below - LOWEST_NORMAL) << 10) + nearest_even;
    }
    caller->result = (code < LARGEST_HALF ? code : LARGEST_HALF) | (bits >> 48 & HALF_SIGN);
    return true;
}
