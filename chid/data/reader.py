"""From a file in any layout, and its answers, to a checked `Dataset`."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from chid.console import note, progress
from chid.data.answers import AnswerSheet
from chid.data.json_records import file_digest, read_objects
from chid.data.layouts import READERS, layout_of
from chid.data.ragged import Array
from chid.data.records import ALONE, BlankId, Dataset, Record, collect
from chid.errors import ChidError, error_at, examples
from chid.files import PathLike


def read_dataset(path: PathLike, answers: PathLike | None = None) -> Dataset:
    """Reads a data file with its answers: inline, in `answers`, or in the file beside it."""
    dataset = read_questions(path)
    answer_file = Path(answers) if answers else None
    if answer_file is None and dataset.answers is None:
        answer_file = answers_beside(dataset.path)
    if answer_file:
        # Extra answers are harmless, and usual when a file was cut down with `head`.
        indices = AnswerSheet.of(answer_file).indices(dataset.blanks, dataset.path, True)
        dataset = replace(dataset, answers=indices)
    return dataset if dataset.answers is None else _free_repeats(dataset, dataset.answers)


def read_questions(path: PathLike) -> Dataset:
    """Reads a data file alone. Prediction uses this, so no answer can influence it."""
    layouts, records = [], []
    for layout, record in progress(f"Reading {Path(path).name}", _records(Path(path)), unit=""):
        layouts.append(layout)
        records.append(record)
    if not records:
        raise ChidError(f"{path}: holds no blanks")
    return collect(Path(path), layouts[0], records)


def _records(path: Path) -> Iterator[tuple[str, Record]]:
    seen: dict[BlankId, int] = {}
    first: tuple[str, bool] | None = None
    for number, (line, fields) in enumerate(read_objects(path), 1):
        try:
            layout = layout_of(fields)
            record = READERS[layout](fields, number)
            if not record.ids:
                raise ChidError("the record has no blank: no #idiom tag is in its content")
            labelled = record.answers is not None
            first = first or (layout, labelled)
            if layout != first[0]:
                raise ChidError(f"a record in the {layout} layout follows the {first[0]} layout")
            if labelled != first[1]:
                has, others = ("has an", "have none") if labelled else ("has no", "have one")
                raise ChidError(f"this record {has} answer, but those before it {others}")
            for blank in map(str, record.ids):
                if blank in seen:
                    raise ChidError(f"{blank} is repeated: it is also on line {seen[blank]}")
                seen[blank] = line
        except ChidError as cause:
            raise error_at(path, line, cause) from None
        yield layout, record


def _free_repeats(dataset: Dataset, answers: Array) -> Dataset:
    """Where the answers break the one-use rule, lets the group's blanks stand alone."""
    groups = dataset.blanks.groups
    stride = answers.max() + 1
    keys, counts = np.unique((groups * stride + answers)[groups != ALONE], return_counts=True)
    broken = np.unique(keys[counts > 1] // stride)
    if not len(broken):
        return dataset
    freed = np.isin(groups, broken)
    tags = examples(dataset.blanks.ids[blank] for blank in np.flatnonzero(freed))
    note(
        f"{dataset.path}: {len(broken):,} group(s) repeat an answer ({tags}). The one-use rule "
        "does not hold there, so training and its dev scores treat those blanks one by one."
    )
    return replace(dataset, blanks=replace(dataset.blanks, groups=np.where(freed, ALONE, groups)))


def answers_beside(path: Path) -> Path | None:
    names = (path.with_name(f"{path.stem}_answer{suffix}") for suffix in (".json", ".csv"))
    return next((name for name in names if name.is_file()), None)


def source_files(path: PathLike, answers: PathLike | None = None) -> Sequence[Path]:
    """The files that `read_dataset` depends on."""
    answer_file = Path(answers) if answers else answers_beside(Path(path))
    return [Path(path), answer_file] if answer_file else [Path(path)]


def data_digest(path: PathLike, answers: PathLike | None = None) -> str:
    """A hash of a data file's content and of its answers."""
    digests = "".join(map(file_digest, source_files(path, answers)))
    return hashlib.sha256(digests.encode()).hexdigest()
