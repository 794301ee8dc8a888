"""Which layouts, sizes and features of inference attention each chip's kernels take together."""

from operator import gt

from aclnn.ir.composites.attention_scores import largest
from aclnn.ops import checks, invalid, unsupported
from aclnn.ops.attention.infer_job import JOINED_SIZES, LATENT_SIZE, PLAIN_LAYOUTS, ROTARY_SIZE, Entry, Feature, Job
from aclnn.ops.attention.layouts import Sizes
from aclnn.ops.attention.masks import Sparse
from aclnn.ops.terms import DType

_WORDS = {
    Feature.PACKED: "a layout with T",
    Feature.PAGED: "blockTableOptional",
    Feature.LISTED: "a tensor in key for each batch",
    Feature.PADDING: "left padding",
    Feature.PREFIX: "a shared prefix",
    Feature.SHIFT: "pseShiftOptional",
    Feature.ROTARY: "rotary parts",
    Feature.LATENT: "rotary parts beside heads of 512",
    Feature.UNEQUAL: "values of another head size",
    Feature.SINK: "learnableSinkOptional",
    Feature.TREE: "sparseMode 9",
    Feature.CODED_KEYS: "quantised keys",
    Feature.CODED_QUERY: "a quantised query",
    Feature.CODED_RESULT: "a quantised result",
}
_APART = Feature.LISTED | Feature.PADDING | Feature.PREFIX
_CODED = Feature.CODED_KEYS | Feature.CODED_QUERY
_EXTRAS = Feature.SHIFT | Feature.PADDING | Feature.PREFIX | Feature.CODED_RESULT
_CLASHES = [
    (Feature.PAGED | Feature.PACKED, _APART),
    (Feature.PADDING, Feature.LISTED | Feature.PREFIX),
    (Feature.ROTARY | Feature.UNEQUAL, Feature.PREFIX | Feature.CODED_KEYS),
    (Feature.ROTARY, Feature.UNEQUAL | Feature.SHIFT),
    (Feature.LATENT, _APART),
    (Feature.SINK, _EXTRAS | _CODED | Feature.LATENT),
    (Feature.TREE, _EXTRAS | Feature.LISTED),
    (Feature.CODED_QUERY, Feature.PREFIX),
]
_CLASHES_BEFORE_950 = [
    (Feature.PACKED | Feature.ROTARY | Feature.UNEQUAL, Feature.CODED_RESULT | Feature.LISTED | Feature.PADDING)
]
_LATENT_LAYOUTS = ("BSH", "BSND", "BNSD", "TND", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD")
_TURNED_LAYOUTS = ("NTD", "NTD_TND", "BSH_BNSD", "BSND_BNSD")
_USUAL_SIZES = (64, 128)
_WIDEST_ROW = 65535  # of a cache with the heads last, which one instruction must stride over
_PROMPT_HEADS, _MOST_PROMPT_TOKENS = (8, 16, 32, 64, 128), 65536


def check(job: Job) -> None:
    _check_features(job)
    _check_layout(job)
    _check_heads(job)
    if job.has(Feature.PAGED):
        _check_pages(job)
    if job.has(Feature.ROTARY):
        _check_rotary(job)
    if job.has(Feature.SINK):
        _check_sink(job)
    if job.has(Feature.PADDING):
        _check_padding(job)
    if job.entry is Entry.PROMPT and job.layout == "TND":
        _check_packed_prompt(job)
    given, most = job.given, 1 if job.is_single and not job.chip.is_950 else 3
    if not 0 <= given.innerPrecise <= most:
        raise invalid(f"innerPrecise is {given.innerPrecise}, but must be from 0 to 3, or 0 or 1 for a single query")
    if given.pseType:
        raise invalid(f"pseType is {given.pseType}, but must be 0")


def require_without(job: Job, what: str, features: Feature) -> None:
    if job.has(features):
        raise invalid(f"{job.chip.name} does not take {what} together with {_first_named(job.features & features)}")


def _first_named(features: Feature) -> str:
    return next(words for feature, words in _WORDS.items() if feature in features)


def _check_features(job: Job) -> None:
    clashes = _CLASHES + ([] if job.chip.is_950 else _CLASHES_BEFORE_950)
    if job.entry is not Entry.PROMPT:  # which pads the values to the keys' size
        clashes.append((Feature.UNEQUAL, Feature.SHIFT | Feature.CODED_QUERY))
        if job.chip.is_950 and (job.query.head_size, job.value_size) != JOINED_SIZES:
            clashes.append((Feature.UNEQUAL, _APART | Feature.PAGED | Feature.SINK | Feature.CODED_RESULT))
    if job.chip.is_950 or not job.is_single:
        clashes.append((Feature.PREFIX, Feature.LISTED))
    for features, others in clashes:
        if job.has(features):
            require_without(job, _first_named(job.features & features), others)
    if job.has(Feature.SHIFT) and job.is_split_fuse:
        raise unsupported("pseShiftOptional with TND")
    if job.given.inputLayout not in (*PLAIN_LAYOUTS, "NSD", "SH"):
        barred = Feature.SHIFT | Feature.CODED_RESULT | _APART
        barred = (
            Feature.PADDING | (Feature.SHIFT if job.has(Feature.PACKED) else Feature(0)) if job.chip.is_950 else barred
        )
        require_without(job, f"inputLayout {job.given.inputLayout}", barred)


def _check_layout(job: Job) -> None:
    name, size, is_950 = job.given.inputLayout, job.query.head_size, job.chip.is_950
    layouts: tuple[str, ...] = (*PLAIN_LAYOUTS, "TND", *_TURNED_LAYOUTS, *(() if is_950 else ("NSD",)))
    if job.entry is Entry.PROMPT:
        layouts = (*PLAIN_LAYOUTS, "TND", "NSD", "SH")
    elif job.entry is Entry.INCREMENTAL:
        layouts = PLAIN_LAYOUTS[:3]
    elif job.has(Feature.LATENT):
        layouts = _LATENT_LAYOUTS
    elif job.has(Feature.CODED_KEYS):
        has_packed = job.given.key[0].dtype is not DType.INT8 if is_950 else job.has(Feature.PAGED)
        layouts = (*PLAIN_LAYOUTS, *("TND",) * has_packed, *("NSD",) * (not is_950))
    elif job.has(Feature.CODED_QUERY) and not is_950:
        layouts = (*PLAIN_LAYOUTS, "NSD")
    if name not in layouts:
        raise invalid(f"inputLayout is {name!r}, but for these tensors {job.chip.name} takes {', '.join(layouts)}")
    if job.has(Feature.UNEQUAL):
        return _check_unequal_sizes(job)
    if job.has(Feature.ROTARY) or job.is_split_fuse or job.entry is Entry.PROMPT:
        return None
    if name == "BNSD_BSND" and job.is_single and (job.is_legacy or is_950 or size not in _USUAL_SIZES):
        raise invalid("inputLayout is BNSD_BSND, which needs more than a single query, or plain heads of 64 or 128")
    sizes = _USUAL_SIZES if name in _TURNED_LAYOUTS else (*_USUAL_SIZES, 192) if name == "TND" and not is_950 else ()
    if sizes and size not in sizes:
        raise invalid(f"query has {size} for D, but with these options {name} needs {' or '.join(map(str, sizes))}")
    unit = 32 if job.has(Feature.CODED_RESULT if is_950 else Feature.CODED_RESULT | _CODED) else 16
    if (name == "BNSD_BSND" if is_950 else not job.is_single) and size % unit:
        raise invalid(f"query has {size} for D, but more than a single query needs a multiple of {unit}")
    return None


def _check_unequal_sizes(job: Job) -> None:
    sizes, name = (job.query.head_size, job.value_size), job.given.inputLayout
    if job.entry is Entry.PROMPT:
        is_taken = sizes[0] > sizes[1]
    else:
        is_small = job.chip.is_950 and max(sizes) <= 128 and name not in (*_TURNED_LAYOUTS, "BNSD_BSND")
        is_taken = is_small or (sizes == JOINED_SIZES and not job.is_legacy)
    if not is_taken:
        raise invalid(f"query has {sizes[0]} for D and value {sizes[1]}, which {job.chip.name} does not take together")


def _check_heads(job: Job) -> None:
    heads, key_heads = job.query.heads, job.key_heads
    if job.has(Feature.LATENT):
        if key_heads != 1 or heads not in (1, 2, 4, 8, 16, 32, 64, 128):
            wanted = "one key head, and a power of two up to 128 for numHeads"
            raise invalid(f"there are {heads} heads and {key_heads} key heads, but heads of 512 need {wanted}")
    elif not job.chip.is_950:
        if heads > 256:
            raise invalid(f"numHeads is {heads}, but must be from 1 to 256")
        if heads > 64 * key_heads:
            raise invalid(f"numKeyValueHeads is {key_heads}, but must divide numHeads, {heads}, at most 64 times")


def _check_pages(job: Job) -> None:
    given, key, size = job.given, job.given.key[0], job.query.head_size
    if not given.actualSeqLengthsKv:
        raise invalid(f"{given.blockTable.name} needs actualSeqLengthsKvOptional")
    unit, most = _page_sizes(job)
    if not 0 < given.blockSize <= most or given.blockSize % unit:
        raise invalid(f"blockSize is {given.blockSize}, but must here be a multiple of {unit} up to {most}")
    if key.rank == 3 and key.shape[2] > _WIDEST_ROW and not job.is_split_fuse:
        raise invalid(f"{key.name} has {key.shape[2]} for H, but a cache may have at most {_WIDEST_ROW}")
    if key.rank == 4 and job.layout in ("BSH", "BSND") and (job.is_legacy or job.has(_CODED)):
        raise invalid(f"{key.name} has four axes, but beside {job.layout} such a cache must have its heads last")
    if key.rank == 5 and not (job.chip.is_950 or job.is_split_fuse or job.has(Feature.ROTARY | Feature.UNEQUAL)):
        is_taken = size == 128 and job.has(Feature.CODED_KEYS) if job.is_legacy else size in _USUAL_SIZES
        if not is_taken or job.entry is Entry.INCREMENTAL:
            raise invalid(f"{key.name} has five axes, which {job.chip.name} does not take with such heads of {size}")
    if job.is_legacy and not (job.is_single or key.rank == 5 or job.has(Feature.PACKED)):
        lengths = job.key_lengths * (job.batches // len(job.key_lengths))
        if (needed := sum(-(-length // given.blockSize) for length in lengths)) > key.shape[0]:
            raise invalid(f"{key.name} has {key.shape[0]} blocks, but the sequences fill {needed}")


def _page_sizes(job: Job) -> tuple[int, int]:
    """What `blockSize` must be a multiple of, and its most."""
    is_prompt, key = job.query.length > 1, job.given.key[0]
    if job.has(Feature.CODED_QUERY):
        return (64, 1024) if job.given.queryQuantMode == 6 else (128, 128)
    if job.is_legacy and ((is_prompt and not job.has(Feature.PACKED)) or key.rank == 5):
        return 128, 512
    if job.is_legacy or job.has(Feature.CODED_KEYS):
        return 256 // key.dtype.bits, 512
    if job.chip.is_950 and job.query.head_size not in _USUAL_SIZES and not job.has(Feature.ROTARY | Feature.UNEQUAL):
        return (128, 1024) if largest(job.query_lengths) > 1 else (16, 512)
    return 16, 1024


def _check_rotary(job: Job) -> None:
    given = job.given
    if not (given.queryRope and given.keyRope):
        raise invalid("queryRopeOptional and keyRopeOptional must be given together")
    if job.query.head_size not in (128, LATENT_SIZE):
        raise invalid(f"query has {job.query.head_size} for D, but rotary parts go with 128 or {LATENT_SIZE}")
    checks.require_shape(given.queryRope, job.query._replace(head_size=ROTARY_SIZE).shape_in(job.layout))
    for room in job.rooms:
        plain = Sizes(job.query.batches, job.key_heads, room, ROTARY_SIZE).shape_in(job.layout)
        checks.require_shape(
            given.keyRope, job.cache_shape(given.keyRope.dtype, ROTARY_SIZE) if given.blockTable else plain
        )
    if job.has(Feature.LATENT) and given.sparseMode in (Sparse.ALL_MASK, Sparse.LEFT_UP_CAUSAL):
        raise invalid(f"sparseMode is {given.sparseMode}, which heads of 512 with rotary parts do not take")


def _check_sink(job: Job) -> None:
    given, sink = job.given, job.given.learnableSink
    checks.require_shape(sink, (job.query.heads,))
    is_own_dtype = job.chip.is_950 or job.is_split_fuse
    checks.require_same_dtype(sink, "what this kernel takes", given.query.dtype if is_own_dtype else DType.BF16)
    if is_own_dtype and given.innerPrecise:
        raise invalid(f"innerPrecise is {given.innerPrecise}, but must be 0 with {sink.name}")
    if not job.is_split_fuse and not (job.value_size in _USUAL_SIZES and (job.chip.is_950 or job.out_layout == "TND")):
        raise invalid(f"{sink.name} needs values of 64 or 128 for D, and before the 950 TND or NTD_TND")


def _check_padding(job: Job) -> None:
    given = job.given
    pairs = (given.queryPaddingSize, given.actualSeqLengths), (given.kvPaddingSize, given.actualSeqLengthsKv)
    for padding, lengths in pairs[job.is_single :]:
        if padding:
            checks.require_shape(padding, (1,))
            if not lengths:
                raise invalid(f"{padding.name} needs the actual lengths of the same tensor")


def _check_packed_prompt(job: Job) -> None:
    query, sizes = job.query, (job.query.head_size, job.value_size)
    checks.require_same_dtype(job.given.query, "what TND needs", DType.BF16)
    is_taken = query.heads == job.key_heads and query.heads in _PROMPT_HEADS and query.length <= _MOST_PROMPT_TOKENS
    if not is_taken or sizes not in (JOINED_SIZES, (192, 192)) or job.given.sparseMode not in (0, 3):
        wanted = f"up to {_MOST_PROMPT_TOKENS} tokens, 8, 16, 32, 64 or 128 heads of 192 with as many key heads"
        raise invalid(f"inputLayout is TND, which needs {wanted}, values of 128 or 192, and sparseMode 0 or 3")
    if job.given.sparseMode and any(map(gt, job.query_lengths, job.key_lengths)):
        raise invalid("inputLayout is TND, where sparseMode 3 takes no sequence with more queries than keys")
