"""Shared by the workers, which may run in the peer's environment: the standard library only."""

import time


def rate(work, seconds):
    """Repeats `work`, which returns how many things it did, for at least this long."""
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        done += work()
    return done / (time.perf_counter() - start)
