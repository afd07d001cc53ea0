"""Checking predictions against the test files, and packing them as the leaderboards require."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from chid.console import note
from chid.data.answers import AnswerSheet, prediction_bytes
from chid.data.archive import member_path, open_zip
from chid.data.folders import CLUE_COUNTS, DataFolder, find_files, note_unofficial_counts
from chid.data.reader import read_questions
from chid.data.records import Dataset
from chid.errors import ChidError, examples
from chid.files import PathLike, as_list, atomic, check_outputs, home

_CLUE_NAMES = {"test1.0": "chid10_predict.json", "test1.1": "chid11_predict.json"}
_FEWCLUE_NAME = "chidf_predict.json"
_NAMES = (*_CLUE_NAMES.values(), _FEWCLUE_NAME)


@dataclass(frozen=True)
class Submission:
    path: Path
    blanks: dict[str, int]  # for each of ChID's files in the zip

    def __str__(self) -> str:
        files = ", ".join(f"{name} ({count:,} blanks)" for name, count in self.blanks.items())
        return f"{self.path} holds {files}, checked against the test data."


def _clue_edition(test: Dataset) -> str | None:
    """Which of CLUE's test sets this is: by its counts, which renaming cannot change, or name."""
    by_counts = [name for name in _CLUE_NAMES if CLUE_COUNTS[name] == test.counts]
    by_name = [name for name in _CLUE_NAMES if name == test.path.stem]
    return next(iter(by_counts + by_name), None) if test.blanks.layout == "clue" else None


def submission_name(test: Dataset) -> str | None:
    """What a leaderboard calls the predictions for this test file, if any takes them."""
    if test.blanks.layout == "fewclue":
        return _FEWCLUE_NAME
    return _CLUE_NAMES.get(_clue_edition(test) or "")


@dataclass(frozen=True)
class _TestFiles:
    folder: DataFolder
    tests: list[Dataset]

    @classmethod
    def read(cls, data: PathLike | None, cache: PathLike | None) -> "_TestFiles":
        folder = find_files(data or home("data"), cache)
        tests = [test for test in map(read_questions, folder.tests) if submission_name(test)]
        if not tests:
            raise ChidError(
                f"{data or home('data')}: has no test1.0.json, test1.1.json or FewCLUE test.json "
                "to check the predictions against"
            )
        return cls(folder, tests)

    def match(self, sheet: AnswerSheet) -> Dataset:
        """The test file that these predictions answer, going by their tags."""

        def fit(dataset: Dataset) -> float:
            tags = set(map(str, dataset.blanks.ids))
            return len(tags & sheet.given.keys()) / len(tags | sheet.given.keys())

        def as_named(dataset: Dataset) -> bool:
            return submission_name(dataset) == Path(sheet.name).name

        test = max(self.tests, key=lambda dataset: (fit(dataset), as_named(dataset)))
        if fit(test) < 1 and self.folder.dev and fit(read_questions(self.folder.dev)) > fit(test):
            raise ChidError(
                f"{sheet.name}: these are predictions for the dev set, {self.folder.dev} "
                f"({examples(sheet.given)}). Run chid predict on {test.path} instead"
            )
        if not fit(test):
            raise ChidError(f"{sheet.name}: no test file has its tags: {examples(sheet.given)}")
        if not as_named(test) and sum(fit(other) == 1 for other in self.tests) > 1:
            raise ChidError(
                f"{sheet.name}: several test files have these tags; name it one of "
                f"{', '.join(_CLUE_NAMES.values())} to say which it answers"
            )
        if edition := _clue_edition(test):
            note_unofficial_counts(edition, test)
        return test


def submit(
    predictions: PathLike | Sequence[PathLike],
    out: PathLike = "submit.zip",
    data: PathLike | None = None,
    cache: PathLike | None = None,
) -> Submission:
    """Writes a flat zip. If `out` is a zip already, its other files stay in it."""
    files = as_list(predictions)
    if not files:
        raise ChidError("give at least one predictions file, or --check with a zip")
    if Path(out).suffix.lower() != ".zip":
        raise ChidError(f"{out}: a submission's name must end in .zip")
    check_outputs([out], [*files, data])
    test_files = _TestFiles.read(data, cache)
    contents, counts = {}, {}
    for file in files:
        sheet = AnswerSheet.of(file)
        test = test_files.match(sheet)
        name = str(submission_name(test))
        if name in contents:
            raise ChidError(f"{file}: a second set of predictions for {test.path}")
        indices = sheet.indices(test.blanks, test.path).tolist()
        answers = dict(zip(test.blanks.ids, indices, strict=True))
        contents[name], counts[name] = prediction_bytes(answers, test.blanks.layout), len(test)
    if Path(out).exists():
        with open_zip(Path(out)) as (archive, members):
            kept = {m.filename: archive.read(m) for m in members if m.filename not in contents}
        if kept:
            note(f"{out} already held {examples(kept)}, kept unchanged.")
        contents |= kept
    with atomic(out) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return Submission(Path(out), counts)


def check_submission(
    path: PathLike, data: PathLike | None = None, cache: PathLike | None = None
) -> Submission:
    """Checks ChID's files in a zip, exactly as they stand. Other tasks' files are not read."""
    test_files = _TestFiles.read(data, cache)
    counts = {}
    with open_zip(Path(path)) as (archive, members):
        for member in members:
            inner, where = member_path(member), f"{path}/{member.filename}"
            if "chid" not in inner.name.lower():
                continue
            if len(inner.parts) > 1:
                raise ChidError(f"{where}: is inside a folder; it must be at the zip's top level")
            sheet = AnswerSheet.parse(where, archive.read(member).decode(errors="replace"))
            test = test_files.match(sheet)
            if inner.name != submission_name(test):
                raise ChidError(f"{where}: wrong name; it must be {submission_name(test)}")
            _check_form(sheet, test)
            counts[inner.name] = len(test)
        if not counts:
            found = examples(member.filename for member in members) or "nothing"
            raise ChidError(f"{path}: has none of {', '.join(_NAMES)}; it holds {found}")
    return Submission(Path(path), counts)


def _check_form(sheet: AnswerSheet, test: Dataset) -> None:
    """What our readers forgive, a leaderboard may not."""
    form = "lines" if test.blanks.layout == "fewclue" else "object"
    if sheet.form != form or not sheet.text.lstrip().startswith("{"):
        wanted = "JSON Lines of id and answer" if form == "lines" else "one JSON object"
        raise ChidError(f"{sheet.name}: must be {wanted}; chid submit rewrites it so")
    sheet.indices(test.blanks, test.path)
    if quoted := [blank for blank, answer in sheet.given.items() if isinstance(answer, str)]:
        raise sheet.error(quoted[0], f"answers are strings, not integers: {examples(quoted)}")
