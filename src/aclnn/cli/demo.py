"""`aclnn demo`: a tiny language model, scored with six operators."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

import aclnn
from aclnn.cli.demo_torch import show_torch_job

_CORPUS = (
    "the cat sat on the mat",
    "the dog sat on the rug",
    "the cat saw the dog",
    "the cat sat",
    "a dog saw a cat",
)
SENTENCES = ("the cat sat", "the dog sat on the mat", "a cat saw the rug", "mat the on sat")
_WORDS = ("<pad>", *sorted({word for sentence in _CORPUS for word in sentence.split()}))
_PAD = 0  # also stands before the first word of a sentence
_FORMATS = ("BF16", "FLOAT8_E4M3FN", "FLOAT8_E5M2", "HIFLOAT8")


def tokenize(sentence: str) -> list[int]:
    return [_PAD, *map(_WORDS.index, sentence.split())]


def bigram_table() -> NDArray[np.float32]:
    """Row i holds the probability of each word after word i."""
    counts = np.full((len(_WORDS), len(_WORDS)), 0.01, np.float32)
    for sentence in _CORPUS:
        for pair in pairwise(tokenize(sentence)):
            counts[pair] += 1
    counts /= counts.sum(axis=1, keepdims=True)
    return counts


def score(table: NDArray[np.float32]) -> tuple[NDArray[Any], float]:
    """The probability of each sentence, and the perplexity of the batch."""
    sequences = [tokenize(sentence) for sentence in SENTENCES]
    width = max(map(len, sequences))
    batch = np.array([tokens + [_PAD] * (width - len(tokens)) for tokens in sequences])
    before, words = batch[:, :-1], batch[:, 1:]
    is_word = words != _PAD

    guesses = aclnn.embedding(table, before)
    came_next = aclnn.cast(aclnn.one_hot(words, len(_WORDS)), "bool")
    chances = aclnn.masked_select(guesses, came_next).reshape(words.shape)
    each = aclnn.prod(np.where(is_word, chances, np.float32(1)), dim=1)
    whole = aclnn.prod(aclnn.masked_select(chances, is_word), dtype="float64")
    return each, float(whole ** (-1 / is_word.sum()))


def _table(first: str, *figures: str) -> Table:
    table = Table(first, box=None, padding=(0, 0, 0, 3), header_style="dim")
    for name in figures:
        table.add_column(name, justify="right")
    return table


def _show_scores(console: Console, table: NDArray[np.float32]) -> None:
    console.print("1. Score a padded batch with a bigram model", style="bold")
    console.print("   Embedding fetches each word's guesses; OneHot, Cast and MaskedSelect pick")
    console.print("   the word that came next; ProdDim multiplies a sentence and Prod the batch.")
    each, perplexity = score(table)
    width = max(len(sentence.split()) for sentence in SENTENCES)
    rows = _table("sentence", "probability")
    for sentence, probability in zip(SENTENCES, each, strict=True):
        rows.add_row(sentence + " _" * (width - len(sentence.split())), f"{probability:.3g}")
    rows.add_row("perplexity of the batch", f"{perplexity:.3f}", style="cyan")
    console.print(rows)


def _show_formats(console: Console, table: NDArray[np.float32]) -> None:
    console.print("\n2. Cast the embedding table to small formats, and score again", style="bold")
    the, cat = tokenize("the cat")[1:]
    rows = _table("dtype", "bytes", "P(cat | the)", "worst error", "perplexity")
    for name in ("FLOAT", *_FORMATS):
        restored = np.asarray(aclnn.cast(aclnn.cast(table, name), "FLOAT"))
        size, error = table.size * aclnn.DType[name].bits // 8, np.abs(restored / table - 1).max()
        rows.add_row(name, str(size), f"{restored[the, cat]:.5f}", f"{error:.1%}", f"{score(restored)[1]:.3f}")
    console.print(rows)


def _show_refusal(console: Console, table: NDArray[np.float32]) -> None:
    console.print("\n3. Ask an older chip for the same cast", style="bold")
    console.print('   with aclnn.soc("Ascend310P3"): aclnn.cast(table, "BF16")', style="cyan")
    try:
        with aclnn.soc("Ascend310P3"):
            aclnn.cast(table, "BF16")
    except aclnn.AclnnError as error:
        console.print(Padding.indent(f"AclnnError: {error}", 3), style="yellow")


def demo() -> None:
    """Score sentences with six operators, try 8-bit formats, see a chip refuse a call, and train with PyTorch."""
    console, table = Console(highlight=False, markup=False), bigram_table()
    console.print(f"aclnn {aclnn.__version__}: checked as on an Ascend950PR, computed on this CPU\n")
    # The 8-bit formats exist only on the 950, whatever ACLNN_SOC says.
    with aclnn.soc("Ascend950PR"):
        _show_scores(console, table)
        _show_formats(console, table)
    _show_refusal(console, table)
    show_torch_job(console)
