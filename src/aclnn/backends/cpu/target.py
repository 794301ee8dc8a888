"""The CPU that code is generated for, and the instructions that only some CPUs have."""

import os
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import or_, xor

import llvmlite.binding as llvm

from aclnn.backends.builder import I8, I32, I64, VOID, Function, Type, Value, integer, joined
from aclnn.backends.machine import Machine
from aclnn.core.lazy import lazy
from aclnn.core.status import invalid
from aclnn.core.undisturbed import undisturbed

_AVX2 = "sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 bmi bmi2 f16c fma"
_MXCSR_FLAGS, _MXCSR_DEFAULT = 0x3F, 0x1F80
_CURRENT_ROUNDING = 4
_AROUND_ONE_OR_NAN = 0b1111  # vgetmant: in [0.75, 1.5), and NaN for a negative number
_LEVELS = {"avx2": _AVX2, "avx512": _AVX2 + " avx512f avx512bw avx512dq avx512vl"}

# AMD's CPUs, and Intel's since Ice Lake. LLVM would give each 64-bit division a second, 32-bit path, which gains them
# nothing, doubles the branches of a small kernel, and takes a tenth of the time to compile it.
_SIGNS_OF_QUICK_DIVISION = ("sse4a", "vpclmulqdq")


@dataclass(frozen=True, eq=False)
class Target(Machine):
    triple: str
    cpu: str
    features: str  # as LLVM takes them: "+avx2,-avx512f"
    fuses_in_software: bool = False  # LLVM then calls the C library's `fma` for each lane, which is exact and slow

    def has(self, feature: str) -> bool:
        return feature in self._enabled

    @lazy
    def _enabled(self) -> frozenset[str]:
        return frozenset(feature[1:] for feature in self.features.split(",") if feature.startswith("+"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def has_avx512(self) -> bool:
        return self.has("avx512bw") and self.has("avx512vl")

    @property
    def register_bits(self) -> int:
        return 512 if self.has_avx512 else 256 if self.has("avx2") else 128

    @property
    def converts_half(self) -> bool:  # type: ignore[override]
        return self.has("f16c") or self.is_arm

    @property
    def shifts_halfwords(self) -> bool:  # type: ignore[override]
        return self.has_avx512 or self.is_arm

    @property
    def fuses_multiply_add(self) -> bool:  # type: ignore[override]
        return self.has("fma") or self.is_arm or self.fuses_in_software

    @property
    def rounds_floats(self) -> bool:  # type: ignore[override]
        return self.has("sse4.1") or self.has("avx2") or self.is_arm

    @property
    def handles_exponents(self) -> bool:  # type: ignore[override]
        return self.has_avx512

    def scaled(self, value: Value, exponent: Value) -> Value:
        return _avx512_on_floats("scalef", [value, exponent])

    def decomposed(self, value: Value) -> tuple[Value, Value]:
        mantissa = _avx512_on_floats("getmant", [value], value.code.constant(I32, _AROUND_ONE_OR_NAN))
        return mantissa, _avx512_on_floats("getexp", [value]) - _avx512_on_floats("getexp", [mantissa])

    def narrowed(self, value: Value, bits: int) -> Value:
        # AVX-512's truncating moves are slow. Packing two registers at once takes less than half as long.
        while self.has_avx512 and value.type.bits > bits and value.type.bits * value.type.lanes >= 1024:
            pieces = value.split(512 // value.type.bits)
            value = joined([_pack(*pair) for pair in zip(pieces[::2], pieces[1::2], strict=True)])
        return value.resized(bits)

    @property
    def multiplies_bytes(self) -> bool:
        return self.has("avx512vnni" if self.has_avx512 else "avxvnni")

    @property
    def multiplies_brain_floats(self) -> bool:
        return self.has_avx512 and self.has("avx512bf16")

    def add_products(self, sums: Value, left: Value, right: Value, bits: int) -> Value:
        """On x86: a lane holds two halfwords, BF16 for float sums, or four bytes, unsigned on the left."""
        code, width = sums.code, sums.type.bits * sums.type.lanes
        if sums.type.is_float:
            pairs = (x.bitcast(Type("bfloat", 16, 2 * x.type.lanes)) for x in (left, right))
            return code.call(sums.type, f"llvm.x86.avx512bf16.dpbf16ps.{width}", sums, *pairs)
        if bits == 8:
            return code.call(sums.type, f"llvm.x86.avx512.vpdpbusd.{width}", sums, left, right)
        name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[width]
        return sums + code.call(sums.type, f"llvm.x86.{name}", left.regrouped(16), right.regrouped(16))

    @property
    def follows_one_stream(self) -> bool:
        """Whether one sequential stream uses all of a core's share of the memory bus, as on AMD's CPUs."""
        return self.has("sse4a")

    @property
    def shuffles_bytes(self) -> bool:
        return self.has("ssse3") or self.is_arm

    def has_masked_moves(self, bits: int) -> bool:
        """Otherwise LLVM expands a masked load or store into a branch for each lane."""
        return self.has_avx512 or (self.has("avx2") and bits >= 32)

    def read_float_mode(self, code: Function) -> Value:
        """The thread's rounding mode, traps and flushing of subnormals. Zero stands for IEEE's defaults."""
        if self.is_arm:
            return code.call(I64, "llvm.aarch64.get.fpcr")
        if not self.is_x86:
            return code.i64(0)
        slot = code.stack_slot("i32")
        code.call(VOID, "llvm.x86.sse.stmxcsr", slot)
        return (slot.load(I32) & ~_MXCSR_FLAGS ^ _MXCSR_DEFAULT).resized(64)

    def write_float_mode(self, mode: Value) -> None:
        if self.is_arm:
            mode.code.call(VOID, "llvm.aarch64.set.fpcr", mode)
        elif self.is_x86:
            slot = mode.code.stack_slot("i32")
            slot.store(mode.resized(32) ^ _MXCSR_DEFAULT)
            mode.code.call(VOID, "llvm.x86.sse.ldmxcsr", slot)

    def shuffle_bytes(self, source: Value, picks: Value) -> Value:
        """Picks within each 16 bytes. A pick from 128 up gives 0; those from 16 to 127 differ between CPUs."""
        if self.is_arm:
            return source.code.call(source.type, "llvm.aarch64.neon.tbl1.v16i8", source, picks)
        name = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}[source.type.lanes]
        return source.code.call(source.type, f"llvm.x86.{name}", source, picks)

    def look_up(self, table: bytes, indices: Value) -> Value:
        lanes = indices.type.lanes
        if lanes == 1 or not self.shuffles_bytes:
            return super().look_up(table, indices)
        if len(table) > 16 and self.has_avx512 and self.has("avx512vbmi"):
            return joined([_permute_128(table, piece) for piece in indices.split(64)], lanes)
        pieces = indices.split(min(max(lanes, 16), self.register_bits // 8))
        return joined([self._look_up_by_sixteens(table, piece) for piece in pieces], lanes)

    def _look_up_by_sixteens(self, table: bytes, indices: Value) -> Value:
        padded = table.ljust(-(-len(table) // 16) * 16, b"\0")
        # x86 answers from every block up to the index's own, so each holds its difference from the one before.
        blocks = padded if self.is_arm else bytes(map(xor, padded, bytes(16) + padded))
        repeats = indices.type.lanes // 16
        answers = [
            self.shuffle_bytes(indices.code.vector(I8, blocks[start : start + 16] * repeats), indices - start)
            for start in range(0, len(blocks), 16)
        ]
        return reduce(or_ if self.is_arm else xor, answers)


def _avx512_on_floats(name: str, operands: list[Value], *immediates: Value) -> Value:
    code, type = operands[0].code, operands[0].type
    width = min(max(type.bits * type.lanes, 128), 512)
    piece = type.times(width // type.bits)
    intrinsic = f"llvm.x86.avx512.mask.{name}.{'ps' if type.bits == 32 else 'pd'}.{width}"
    unmasked = [code.constant(piece, 0), code.constant(integer(max(piece.lanes, 8)), -1)]
    rounding = [code.constant(I32, _CURRENT_ROUNDING)] if width == 512 else []
    groups = zip(*(operand.split(piece.lanes) for operand in operands), strict=True)
    results = [code.call(piece, intrinsic, *group, *immediates, *unmasked, *rounding) for group in groups]
    return joined(results, type.lanes)


def _pack(first: Value, second: Value) -> Value:
    narrow = integer(first.type.bits // 2, first.type.lanes * 2)
    name = "packusdw" if first.type.bits == 32 else "packuswb"
    by_quarters = first.code.call(narrow, f"llvm.x86.avx512.{name}.512", first, second)
    return by_quarters.regrouped(64).shuffle([0, 2, 4, 6, 1, 3, 5, 7]).bitcast(narrow)


def _permute_128(table: bytes, indices: Value) -> Value:
    code, padded = indices.code, table.ljust(128, b"\0")
    low, high = code.vector(I8, padded[:64]), code.vector(I8, padded[64:])
    if len(table) <= 64:
        return code.call(indices.type, "llvm.x86.avx512.permvar.qi.512", low, indices)
    return code.call(indices.type, "llvm.x86.avx512.vpermi2var.qi.512", low, indices, high)


must_fuse: list[object] = []
"""While it holds anything, a CPU without fused multiply-add gets code that gives the bits of one with it."""


def host_target() -> Target:
    return _with_fusing() if must_fuse else _this_cpu()


@cache
def _with_fusing() -> Target:
    return _this_cpu() if _this_cpu().fuses_multiply_add else replace(_this_cpu(), fuses_in_software=True)


@cache
def _this_cpu() -> Target:
    """Or less of it, if ACLNN_CPU says so."""
    with undisturbed():
        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
        try:
            features = llvm.get_host_cpu_features()
        except RuntimeError:  # LLVM cannot list them on every system
            features = llvm.FeatureMap()
    level = os.environ.get("ACLNN_CPU", "").lower() or "native"
    plain_cpu = "x86-64" if triple.startswith("x86_64") else "generic"
    tuning = ["-idivq-to-divl"] if any(map(features.get, _SIGNS_OF_QUICK_DIVISION)) else []
    if level == "native":
        return Target(triple, cpu, ",".join([features.flatten(), *tuning]))
    if level == "baseline":
        return Target(triple, plain_cpu, ",".join(tuning))
    if level not in _LEVELS:
        raise invalid(f"ACLNN_CPU is {level!r}, but must be native, baseline, {' or '.join(_LEVELS)}")
    if not all(features.get(feature) for feature in _LEVELS[level].split()):
        raise invalid(f"ACLNN_CPU is {level!r}, which this CPU does not have")
    return Target(triple, "x86-64-v3", ",".join([*("+" + feature for feature in _LEVELS[level].split()), *tuning]))
