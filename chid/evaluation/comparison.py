"""Paired comparison of several sets of predictions on the same blanks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import mean, stdev

from chid.data.reader import read_dataset
from chid.errors import ChidError
from chid.evaluation.accuracy import Evaluation, mark, measure
from chid.evaluation.statistics import interval, p_value
from chid.files import PathLike, as_list


@dataclass(frozen=True)
class Difference:
    """The second system's accuracy minus the first's."""

    first: str
    second: str
    difference: float
    interval: tuple[float, float]
    p_value: float
    fixed: int
    broken: int


@dataclass(frozen=True)
class Spread:
    name: str
    runs: int
    mean: float
    standard_deviation: float


@dataclass(frozen=True)
class Comparison:
    systems: dict[str, Evaluation]
    differences: list[Difference]
    seeds: list[Spread]

    def __str__(self) -> str:
        systems = (
            (name, f"{100 * result.accuracy:.2f}", _span(result.interval, ""))
            for name, result in self.systems.items()
        )
        differences = (
            (
                *(pair.first, pair.second, f"{100 * pair.difference:+.2f}"),
                *(_span(pair.interval, "+"), f"{pair.p_value:.4f}", pair.fixed, pair.broken),
            )
            for pair in self.differences
        )
        seeds = (
            (row.name, row.runs, f"{100 * row.mean:.2f}", f"{100 * row.standard_deviation:.2f}")
            for row in self.seeds
        )
        return "\n\n".join(
            [
                _markdown("predictions|accuracy|95% interval", systems),
                _markdown("from|to|difference|95% interval|p|fixed|broken", differences),
                _markdown("over seeds|runs|mean|standard deviation", seeds),
            ]
        )


def _span(bounds: tuple[float, float], sign: str) -> str:
    return " to ".join(f"{100 * bound:{sign}.2f}" for bound in bounds)


def _markdown(titles: str, rows: Iterable[Sequence[object]]) -> str:
    table = [titles.split("|"), *([re.sub(r"([|<*])", r"\\\1", str(c)) for c in r] for r in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in table)


def compare(
    data: PathLike, predictions: Sequence[PathLike], answers: PathLike | None = None
) -> Comparison:
    """Compares every pair of prediction files."""
    files = as_list(predictions)
    if len(files) < 2:
        raise ChidError("give two or more prediction files to compare")
    dataset = read_dataset(data, answers)
    groups = dataset.record_of
    marks = {}
    for nth, file in enumerate(files, 1):
        marks[f"{file} ({nth})" if str(file) in marks else str(file)] = mark(dataset, file)
    differences = []
    for first, second in combinations(marks, 2):
        change = marks[second].astype(int) - marks[first]
        differences.append(
            Difference(
                first,
                second,
                float(change.mean()),
                interval(change, groups),
                p_value(change, groups),
                fixed=int((change > 0).sum()),
                broken=int((change < 0).sum()),
            )
        )
    systems = {name: measure(right, groups) for name, right in marks.items()}
    return Comparison(systems, differences, _over_seeds(systems))


def _over_seeds(systems: dict[str, Evaluation]) -> list[Spread]:
    """Files whose paths differ only in `seed-1`, `seed2`, ... go together; otherwise all do."""
    families = defaultdict(list)
    for name, result in systems.items():
        families[re.sub(r"(?i)(seed[-_=]?)\d+", r"\1N", name)].append(result.accuracy)
    repeated = {name: runs for name, runs in families.items() if len(runs) > 1}
    repeated = repeated or {"all files": [result.accuracy for result in systems.values()]}
    return [Spread(name, len(runs), mean(runs), stdev(runs)) for name, runs in repeated.items()]
