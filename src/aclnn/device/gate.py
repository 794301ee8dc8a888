"""Lets one thread keep all others from writing device memory, while it moves pages."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_CHECKS = 0.0005


class Gate:
    """Every launch passes it, so an open one takes no lock. Nothing inside may wait for another stream."""

    def __init__(self) -> None:
        self._open()
        os.register_at_fork(after_in_child=self._open)

    def _open(self) -> None:
        self._inside: list[None] = []
        self._is_closed = False
        self._closing = threading.Lock()

    def __enter__(self) -> None:
        self._inside.append(None)
        if self._is_closed:
            self._inside.pop()
            with self._closing:
                self._inside.append(None)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._inside.pop()

    @contextmanager
    def left(self) -> Iterator[None]:
        """For a thread inside that must wait after all."""
        self._inside.pop()
        try:
            yield
        finally:
            self.__enter__()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._closing:
            self._is_closed = True
            try:
                while self._inside:
                    time.sleep(_SECONDS_BETWEEN_CHECKS)
                yield
            finally:
                self._is_closed = False


writing = Gate()
