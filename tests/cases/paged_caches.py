"""Writing to and reading from paged caches. The references go token by token."""

import torch
from harness import INVALID
from oracle import A2, A3, A950, P310
from tables import Case, Refused, T, accepted, table

import aclnn

FROM_A2 = [A2, A3, A950]
NULL, TILING, NO_KERNEL, UNKNOWN = 561103, 561002, 561003, 207000
WIDE = "FLOAT UINT8 INT16 UINT16 INT32 UINT32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN"
NIBBLES = "FLOAT4_E2M1 FLOAT4_E1M2"


def ints(*values, dtype="INT32"):
    return T(values=values, dtype=dtype)


def slot_in(cache, slot, layout):
    """A view of one token's place."""
    if layout in ("PA_NZ", "NHSD"):
        return cache[slot // cache.shape[-2], ..., slot % cache.shape[-2], :]
    return cache[slot // cache.shape[1], slot % cache.shape[1]]


def _kept(rows, mode, size, offset):
    if mode == "Alibi":
        return rows[len(rows) - size :]
    if offset < 0 or not size:
        return rows
    mean = rows[offset : offset + size].double().mean(0, keepdim=True).to(rows.dtype)
    return torch.cat([rows[:offset], mean[: mode == "Rope"], rows[offset + size :]])


def _scatter(tokens, cache, slots, sizes=None, offsets=None, lengths=None, layout=None, mode=None):
    cache = cache.clone()
    if lengths is None:
        layout = "NHSD" if mode == "NHSD" else layout
        capacity = cache.numel() // tokens[0].numel()
        for token, slot in zip(tokens, slots.tolist(), strict=False):
            if 0 <= slot < capacity:
                place = slot_in(cache, slot, layout)
                place.copy_(token.reshape(place.shape))
        return cache
    mode, heads = mode or ("Alibi" if offsets is None else "Rope"), tokens.shape[-2]
    sequences = tokens if tokens.dim() == 4 else tokens.split(lengths.tolist())
    for number, slot in enumerate(slots.flatten().tolist()):
        rows = sequences[number // heads][: lengths[number // heads], number % heads]
        rows = _kept(rows, mode, int(sizes.flatten()[number]), -1 if offsets is None else int(offsets[number]))
        for step, row in enumerate(rows if slot >= 0 else []):
            slot_in(cache, slot + step, None)[0] = row
    return cache


def _scatter_both(key, key_cache, slots, value, value_cache, *options):
    options, spacing = options[:5], options[5:]
    if spacing:
        pairs = zip((key, value), *spacing, strict=True)
        key, value = (x.flatten().as_strided(x.shape, (stride, x.shape[2], 1), start) for x, stride, start in pairs)
    values = _scatter(value, value_cache, slots, *options) if value.dim() else value_cache
    return _scatter(key, key_cache, slots, *options), values


def both(key=(3, 2, 4), cache=(2, 4, 2, 4), *options, slots=None, value=None, value_cache=None):
    return T(*key), T(*cache), slots or ints(6, -1, 1), value or T(*key), value_cache or T(*cache), *options


def modes(layout=None, mode=None, *spacing):
    return None, None, None, layout, mode, *spacing


def compressed(mode, key=(7, 2, 4), shape=(4,)):
    slots, sizes = (T(values=torch.tensor(x).reshape(shape), dtype="INT32") for x in ([0, 5, -1, 9], [2, 0, 1, 2]))
    offsets = None if mode == "Alibi" else ints(1, 2, 0, -1)
    return both(key, (4, 3, 1, 4), sizes, offsets, ints(4, 3), "Norm", mode, slots=slots)


def refused(*arguments, match, status=NULL, chip=A2, dtype="FLOAT16"):
    return Refused(*arguments, match=match, status=status, chip=chip, dtype=dtype)


def spoiled(arguments, changes, **options):
    """A refusal for each of `changes`: the place of an argument, what stands there instead, and part of the message."""
    return [
        refused(*arguments[:place], wrong, *arguments[place + 1 :], match=match, **options)
        for place, wrong, match in changes
    ]


UNEVEN = aclnn.Tensor.meta("FLOAT4_E2M1", (3, 2, 4), strides=(9, 4, 1))
LONG = T(3, dtype="INT64")
HALF = {"dtypes": "FLOAT16", "chips": FROM_A2}
A2_HALF, ON_950 = {"dtypes": "FLOAT16", "chips": [A2]}, {"dtypes": "FLOAT16", "chips": [A950]}
NZ, BATCHED = ((3, 2, 16), (2, 2, 4, 16), *modes("PA_NZ")), ((2, 4, 2, 4), (2, 2))
table(
    "ScatterPaKvCache",
    _scatter_both,
    accepted("", "FLOAT16 BF16 INT8", f"{WIDE} {NIBBLES}"),
    [
        both(),
        Case(*both(slots=ints(8, 7, -3, dtype="INT64"), value=T(3, 2, 6), value_cache=T(2, 4, 2, 6)), **ON_950),
        Case(*both(slots=ints(0, 7, -3, 99), value=T(), value_cache=T()), **A2_HALF),
        Case(*both(*NZ), **HALF),
        Case(*both((3, 2, 32), (2, 2, 2, 4, 16), *modes("PA_NZ")), **HALF),
        Case(*both((3, 2, 16), (2, 2, 4, 16), *modes(None, "NHSD")), **A2_HALF),
        Case(*both((3, 2, 4), (2, 4, 2, 4), *modes("Norm", "Nct", [7, 6], [2, 4])), dense=True, **HALF),
        *(Case(*compressed(mode), **A2_HALF) for mode in ("Alibi", "Rope", "Omni")),
        Case(*compressed("Alibi", *BATCHED), **ON_950),
        Case(*compressed(None, *BATCHED), dtypes="INT8", chips=[A950]),
    ],
    [
        *spoiled(
            both(),
            [(0, T(3, 8), "3 or 4 axes"), (3, T(3, 8), "0 or 3 or 4 axes"), (2, T(3), "slotMapping is DT_FLOAT16")],
            status=INVALID,
        ),
        refused(
            *both(value=T(3, 2, 4, dtype="BF16"), value_cache=T(2, 4, 2, 4, dtype="BF16")),
            match="match key",
            status=INVALID,
        ),
        *spoiled(
            both(),
            [
                (0, T(1, 3, 2, 4), "must have 3 axes"),
                (1, T(8, 2, 4), "must have 4 axes"),
                (2, T(3, 1, dtype="INT32"), "must have 1 axes"),
                (3, T(3, 1, 4), "value has shape"),
                (4, T(2, 4, 2, 5), "valueCacheRef has shape"),
            ],
        ),
        *spoiled(compressed("Omni"), [(5, T(2, 2, dtype="INT32"), "must have 1 axes")]),
        *spoiled(
            compressed("Omni", *BATCHED),
            [(place, ints(0, 0, 0), r"has shape \[3\]") for place in (2, 5, 6, 7)],
            chip=A950,
        ),
        refused(UNEVEN, *both()[1:], match="not whole bytes", status=UNKNOWN, dtype="FLOAT4_E2M1", chip=A950),
        refused(*both()[:4], None, match="valueCacheRef is null"),
        refused(*both(), match="does not have this operator", chip=P310),
        refused(*both(value=T(), value_cache=T()), match="no value to write", chip=A950),
        refused(*both(*NZ[:2], *modes("NZ")), match="must be Norm or PA_NZ"),
        refused(*both(*NZ[:2], *modes(None, "NHSD")), match="takes None, Nct, Alibi", chip=A950),
        refused(*both((3, 2, 4), (2, 4, 2, 4), *modes(None, "Nct")), match="2 values"),
        refused(*both((3, 2, 4), (2, 4, 2, 4), *modes(None, "Nct", [8, 8], [-1, 0])), match="leave", status=UNKNOWN),
        refused(*both((3, 2, 8), (2, 1, 4, 16), *modes("PA_NZ")), match="multiple of 32 bytes"),
        refused(*both((3, 1, 16), (1, 1, 65536, 16), *modes("PA_NZ")), match="65535 at most"),
        refused(*both((3, 4096, 16), (1, 4096, 4, 16), *modes(None, "NHSD")), match="at most 4095 heads"),
        refused(*both((3, 2, 4), (1, 2, 2, 4)), match="only 2 slots"),
        refused(*both(slots=ints(1, 2)), match="3 are read", status=UNKNOWN),
        refused(*both((3, 2, 4), (2, 4, 1, 4), *modes(None, "Rope")), match="needs compressLensOptional"),
        refused(*compressed("Rope"), match="value is DT_INT8", dtype="INT8"),
        refused(*compressed("Rope", *BATCHED), match="mode Rope does not take", dtype="FLOAT4_E2M1", chip=A950),
    ],
)
table(
    "ScatterPaCache",
    _scatter,
    accepted("", on_950=f"FLOAT16 BF16 INT8 {WIDE} {NIBBLES}"),
    [both()[:3], Case(*compressed(None, *BATCHED)[:3], *compressed(None, *BATCHED)[5:9], **ON_950)],
    [
        refused(T(3, 8), *both()[1:3], match="3 or 4 axes", status=TILING, chip=A950),
        refused(*both()[:3], match="needs a 950", status=NO_KERNEL),
        refused(*both(slots=ints(1, 2))[:3], match="slotMapping has shape", status=TILING, chip=A950),
    ],
)


def _gather(key_cache, value_cache, tables, lengths, key, value, offsets=None, layout=None, are_summed=False):
    results, size = [key.clone(), value.clone()], key_cache.shape[2 if layout == "PA_NZ" else 1]
    lengths = lengths.diff() if are_summed else lengths
    tokens = [(number, position) for number, length in enumerate(lengths.tolist()) for position in range(length)]
    for out, cache in zip(results, (key_cache, value_cache), strict=True):
        for row, (number, position) in zip(out, tokens, strict=False):
            column = position // size + (0 if offsets is None else int(offsets[number]) // size)
            block = int(tables[number, column]) if column < tables.shape[1] else -1
            row[...] = slot_in(cache, block * size + position % size, layout).reshape(row.shape) if block >= 0 else 0
    return tuple(results)


def gathering(cache=(4, 2, 2, 3), out=(7, 2, 3), *options, lengths=(3, 0, 2), tables=None):
    return T(*cache), T(*cache), tables or ints([3, 1], [0, 0], [2, -1]), ints(*lengths), T(*out), T(*out), *options


table(
    "GatherPaKvCache",
    _gather,
    accepted("", "FLOAT16 BF16 INT8", WIDE),
    [
        gathering(),
        Case(*gathering((4, 2, 2, 16), (6, 32), ints(2, 0, 1), "PA_NZ", True, lengths=(0, 3, 4, 7)), **HALF),
    ],
    [
        refused(*gathering((4, 2, 2, 3), (7, 2, 3), None, "NZ"), match="must be Norm or PA_NZ"),
        refused(*gathering(tables=T(3, 0, dtype="INT32")), match="must not be empty"),
        *spoiled(gathering(), [(0, T(4, 2, 6), "must have 4 axes"), (3, LONG, "match blockTables")], status=INVALID),
        refused(*gathering(out=(7, 6)), match="must have 3 axes", chip=A950),
        refused(*gathering(out=(7, 2, 4)), match="does not suit keyRef", chip=A950),
        refused(*gathering(lengths=(3, 2)), match="need 3", status=UNKNOWN),
    ],
    exact=True,
)
