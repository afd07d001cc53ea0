"""Turning SIGINT and SIGTERM into a request that the loop meets after saving."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class StopRequest:
    def __init__(self) -> None:
        self.requested = False
        self._patient = True
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, *_: object) -> None:
        # Repeats change nothing: a launcher passes on the Ctrl-C that the terminal already sent.
        self.requested = True
        if not self._patient:
            raise KeyboardInterrupt

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work that is safe to drop."""
        self._patient = False
        try:
            if self.requested:
                raise KeyboardInterrupt
            yield
        finally:
            self._patient = True
