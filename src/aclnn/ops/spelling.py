"""CANN's names as Python spells them, and the name that a misspelt one was meant to be."""

import keyword
import re
from collections.abc import Collection, Sequence

from aclnn.core.undisturbed import undisturbed

# What PyTorch and torch_npu write as one word.
_ONE_WORD = re.compile(
    "ArgM(?:ax|in)|GeGlu|Is(?:Close|Finite|In|NegInf|PosInf)|Log(?:AddExp|Space|SumExp)|MatMul|NanMedian|RRelu"
    "|SearchSorted|SwiGlu|XLogY"
)
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[A-Z](?:[a-z]|\d))|(?<=[A-Z])(?=[A-Z][a-z]|V\d)")
_MARKS_IN_A_NAME = re.compile(r"^optional(?=[A-Z])|(?:Optional)?(?:Ref)?$")
_KEYWORDS = {
    "blocksize": "block_size",
    "blocktable": "block_table",
    "clipValueMax": "max",
    "clipValueMin": "min",
    "gammma": "gamma",
    "HxW": "hxw",
    "keepDim": "keepdim",
    "keepDims": "keepdim",
    "keyIn": "key",
    "keyInRope": "key_rope",
    "lambda": "lambd",
    "numsamples": "num_samples",
    "queryIn": "query",
    "targetlengths": "target_lengths",
}
_SYNONYMS = (
    "axis axes dim dims",
    "eps epsilon",
    "x input self",
    "weight gamma",
    "bias beta",
    "head_num num_heads",
    "group groups num_groups",
    "dtype dst_type dst_dtype output_dtype",
)


def snake_case(name: str) -> str:
    """Without its underscores, it is `name` in lower case."""
    return _BETWEEN_WORDS.sub("_", _ONE_WORD.sub(lambda word: word[0].capitalize(), name)).lower()


def keywords_for(names: Sequence[str]) -> list[str]:
    """Of one operator's parameters. `self`, or else `input`, becomes `x` where no other is."""
    bare = (_MARKS_IN_A_NAME.sub("", name) for name in names)
    words = [_KEYWORDS.get(name) or snake_case(name) for name in bare]
    first = next((word for word in ("x", "self", "input") if word in words), None)
    return ["x" if word == first else word + "_" * keyword.iskeyword(word) for word in words]


def meant_by(name: str, known: Collection[str]) -> list[str]:
    """The same name in another style or a synonym, if there is one; else the nearest few, the likeliest first."""
    with undisturbed():
        import difflib

    def letters(word: str) -> str:
        return _MARKS_IN_A_NAME.sub("", word).lower().replace("_", "")

    by_letters, wanted = {letters(each): each for each in known}, letters(name)
    synonyms = [letters(word) for group in _SYNONYMS if name in group.split() for word in group.split()]
    found = [word for word in (wanted, *synonyms) if word in by_letters][:1]
    return [by_letters[word] for word in found or difflib.get_close_matches(wanted, by_letters)]


def suggestion(name: str, known: Collection[str]) -> str:
    """The end of a message, or nothing."""
    close = meant_by(name, known)
    return f"; did you mean {' or '.join(close)}?" if close else ""
