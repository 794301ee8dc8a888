"""A short run of `random_calls.py`."""

from collections import Counter

from random_calls import Round, calls_in


def tally_of(rounds, variations, **options):
    tally = Counter()
    for number in range(rounds):
        this = Round(0, number, tally, **options)
        try:
            this.run(variations)
        except Exception as error:
            raise AssertionError(f"round {number}: {this}") from error
    return tally


def test_small_calls():
    tally = tally_of(40, 16, large_share=0)
    assert calls_in(tally) > 800
    assert min(tally["refused: AclnnError"], tally["of which overlapping"], tally["compared with the reference"]) > 80


def test_calls_that_are_shared_among_threads():
    names = ["Softmax", "RmsNorm", "Cumsum", "Scatter", "Matmul", "Cat", "Add"]
    assert tally_of(8, 5, names=names, large_share=1)["of which over 65,536 elements"] > 10
