"""Folds in progress."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from aclnn.backends.builder import Function, Loop, Value, Variable
from aclnn.backends.folds.fold import Fold, Words


class Variables:
    def __init__(self, initial: Words) -> None:
        self._variables = [Variable(word) for word in initial]

    def get(self) -> Words:
        return tuple(variable.get() for variable in self._variables)

    def set(self, words: Words) -> None:
        for variable, word in zip(self._variables, words, strict=True):
            variable.set(word)


class Tally:
    """The runs and totals of some folds that take their terms in step."""

    def __init__(self, code: Function, folds: Sequence[Fold], lanes: int) -> None:
        self._code, self._folds, self.lanes = code, folds, lanes
        self.run_length = min((fold.run_length for fold in folds if fold.run_length), default=None)
        self.likely_run_length = folds[0].likely_run_length if len(folds) == 1 else None
        self._runs = [Variables(fold.empty_run(code, lanes)) for fold in folds]
        self._totals = [Variables(fold.empty_total(code, lanes)) for fold in folds]
        self._taken, self._is_on_trial = Variable(code.i64(0)), False

    def make_room(self, terms: Value | int) -> None:
        """For so many more of each fold, which are at most a run."""
        if self.run_length is None:
            return
        self._taken.add(terms)
        with self._code.when(self._taken.get() > self.run_length):
            self._taken.set(terms)
            for fold, run, total in zip(self._folds, self._runs, self._totals, strict=True):
                if fold.run_length:
                    total.set(fold.absorbed(total.get(), run.get()))
                    run.set(fold.empty_run(self._code, self.lanes))

    def add(self, *terms: Value) -> None:
        for fold, run, term in zip(self._folds, self._runs, terms, strict=True):
            run.set((fold.extended_on_trial if self._is_on_trial else fold.extended)(run.get(), term))

    @contextmanager
    def trial(self, loop: Loop) -> Iterator[None]:
        """Around a run of the likely length. If it is not sound, its terms are forgotten and the loop ends."""
        (fold,), (run,) = self._folds, self._runs
        assert self.run_length
        self.make_room(self.run_length)
        self._is_on_trial = True
        yield
        self._is_on_trial = False
        is_sound = fold.is_sound(run.get())
        with self._code.when(~is_sound, rarely=True):
            run.set(fold.empty_run(self._code, self.lanes))
        loop.only_while(is_sound)

    def totals(self) -> list[Words]:
        each = zip(self._folds, self._runs, self._totals, strict=True)
        return [fold.absorbed(total.get(), run.get()) for fold, run, total in each]
