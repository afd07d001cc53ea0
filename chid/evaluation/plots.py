"""The report's plots, as inline SVG. No text from a user's file is drawn here."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from chid.evaluation.metrics import Figures

_INK, _ACCENT, _FAINT = "#57606a", "#1f6f8b", "#c9d1d9"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "chid",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _FAINT,
    "axes.labelcolor": _INK,
    "axes.grid": True,
    "grid.color": "#eef1f4",
    "xtick.color": _INK,
    "ytick.color": _INK,
}


def draw_plots(figures: Figures) -> dict[str, str]:
    confidence = figures["confidence"]
    plots = {"reliability": _svg(partial(_reliability, confidence["bins"]), 4.8, 3.2)}
    if confidence["roc"]:
        plots["roc"] = _svg(partial(_roc, confidence["roc"]), 4.8, 3.2)
    for name, points in (figures["run"]["curves"] if figures["run"] else {}).items():
        if points:
            plots[name] = _svg(partial(_curve, name, points), 3.4, 2.4)
    return plots


def _svg(draw: Callable[[Axes], None], width: float, height: float) -> str:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height))
        left, bottom = 0.62 / width, 0.45 / height
        draw(figure.add_axes((left, bottom, 0.96 - left, 0.92 - bottom)))
        text = io.StringIO()
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=blank, transparent=True)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], "--", color=_FAINT, linewidth=1)
    axes.set(xlim=(0, 1.02), ylim=(-0.02, 1.04), xlabel=across, ylabel=up)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _reliability(bins: list[Figures], axes: Axes) -> None:
    _unit_square(axes, "confidence in the prediction", "share right")
    x, y, sizes = ([row[key] for row in bins] for key in ("confidence", "accuracy", "blanks"))
    axes.scatter(x, y, [8 + 120 * size / max(sizes) for size in sizes], color=_ACCENT, zorder=3)


def _roc(points: list[list[float]], axes: Axes) -> None:
    _unit_square(axes, "wrong answers kept", "right answers kept")
    axes.plot(*zip(*points, strict=True), color=_ACCENT)


def _curve(name: str, points: list[list[float]], axes: Axes) -> None:
    marker = "o" if len(points) < 30 else ""
    axes.plot(*zip(*points, strict=True), color=_ACCENT, marker=marker, markersize=4, linewidth=1.2)
    axes.set(xlabel="step", xlim=(0, points[-1][0] * 1.05))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    if name == "dev_accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
