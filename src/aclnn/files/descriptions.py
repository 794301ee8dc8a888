"""Tensors as words: `float16[2,3]:strides=1,2`, and `x.bin:float16[2,3]`."""

import re
from typing import Any

from aclnn.observers.written_numbers import Written

SUFFIXES = (".npy", ".safetensors", ".bin")
FILE = re.compile(f"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::(.*))?", re.IGNORECASE | re.DOTALL)
"""A path, and the detail after it."""

DISTRIBUTIONS = ("range", "normal")

_DESCRIBED = re.compile(r"([A-Za-z]\w*) *(?::? *[\[(]([^\])]*)[\])]|:([-\dxX*, ]*)(?=:|$))?((?::[^:]+)*)")
_TENSOR_FORMS = "write a tensor as float16[2,3], x.npy, x.safetensors:NAME, x.bin:float16[2,3] or [1,2,3]:int32"


def described(word: str) -> dict[str, Any]:
    """`float16[2,3]:strides=1,2` or `float16:2x3`, as a trace would have it. A bare dtype has no shape."""
    match = _DESCRIBED.fullmatch(word.strip())
    if not match:
        raise ValueError(f"cannot read {word!r}; {_TENSOR_FORMS}")
    fields: dict[str, Any] = {"dtype": match[1]}
    if (shape := match[2] if match[3] is None else match[3]) is not None:
        fields["shape"] = integers(shape)
    for option in match[4].split(":")[1:]:
        key, _, value = option.lower().partition("=")
        if key in DISTRIBUTIONS:
            fields[key] = _two_numbers(key, value)
        else:
            fields[key] = _number_or_text(value) if key in ("offset", "format") else integers(value)
    return fields


def integers(text: str) -> list[int]:
    try:
        return [
            int(number) for number in re.split("[,xX*]", text.strip("[]() ").removesuffix(",")) if text.strip("[]() ")
        ]
    except ValueError:
        raise ValueError(f"expected integers such as 2,3 or 2x3, not {text!r}") from None


def _number_or_text(word: str) -> int | float | str:
    try:
        return int(word) if word.strip().lstrip("+-").isdigit() else Written(word)
    except ValueError:
        return word


def _two_numbers(key: str, text: str) -> tuple[Any, ...]:
    numbers = tuple(map(_number_or_text, text.strip("[]() ").split(",")))
    if len(numbers) != 2 or any(isinstance(number, str) for number in numbers):
        raise ValueError(f"expected two numbers, as in {key}=0,1, not {text!r}")
    return numbers
