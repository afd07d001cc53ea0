"""Notes and progress bars. Both go to standard error, which leaves standard output to results."""

import os
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from tqdm import TqdmWarning, tqdm


def _is_silent() -> bool:
    """Of several ranks, only the first speaks."""
    return os.environ.get("PADDLE_TRAINER_ID", "0") != "0"


def note(message: str) -> None:
    if not _is_silent():
        tqdm.write(message, file=sys.stderr)


def progress(
    label: str, items: Iterable[Any] | None = None, delay: float = 1, **options: Any
) -> "tqdm[Any]":
    """A bar that appears once the work has taken `delay` seconds, and redraws rarely in a log."""
    bar: type[tqdm[Any]] = tqdm
    if in_notebook := "ipykernel" in sys.modules:
        with warnings.catch_warnings(action="ignore", category=TqdmWarning):
            from tqdm import auto  # slow to import; without ipywidgets it warns, and draws text
        bar = auto.tqdm
    interval = 0.2 if sys.stderr.isatty() or in_notebook else 30
    return bar(
        items,
        desc=label,
        disable=_is_silent(),
        delay=delay,
        mininterval=interval,
        maxinterval=max(interval, 10),
        dynamic_ncols=True,
        **options,
    )


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.{0 if seconds >= 10 * size else 1}f} {unit}"
    return f"{seconds:.0f} seconds"
