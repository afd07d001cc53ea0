"""Files that give each blank an index: answers and predictions, as JSON, JSON Lines or CSV."""

import copy
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from chid.console import note
from chid.data import opencompass
from chid.data.columns import Row, answer_column, id_column
from chid.data.encodings import read_text
from chid.data.identity import check_made_for
from chid.data.json_records import given_objects, scan_objects, without_asides
from chid.data.layouts import parse_answer
from chid.data.ragged import Array
from chid.data.receipts import Receipt, read_receipt, write_receipt
from chid.data.records import BlankId, Blanks, Dataset
from chid.errors import ChidError, brief, error_at, examples
from chid.files import PathLike, is_path, json_line, write_bytes

Answers = PathLike | Mapping[BlankId, int | str] | Iterable[Row]

_ROWS_TO_JUDGE = 1_000  # what a column holds
_NOT_ANSWERS = "expected answers, but this is a record of data or scores"
_DATA_CELL = re.compile(r"#idiom|^[\d:]+$")
_FLOAT_ID = re.compile(r"^(\d+)\.0$")  # as pandas may write a whole number
_NO_PREDICTION = {"", "nan", "none", "null", "na", "n/a", "#n/a", "<na>"}


class Predictions(dict[BlankId, int]):
    """An index for each id. Its receipt says which of these blanks the model has seen."""

    receipt = Receipt()

    def copy(self) -> "Predictions":
        return copy.copy(self)

    def __repr__(self) -> str:
        first = examples(f"{blank!r}: {index}" for blank, index in self.items())
        return f"<Predictions for {len(self):,} blanks: {first}>"


@dataclass(frozen=True)
class AnswerSheet:
    """What a file says, before it is checked against any data."""

    name: str
    given: dict[str, Any]
    text: str = ""
    form: str = "object"  # or "lines" of id and answer, any other "table", or "opencompass"
    lines: dict[str, int] = field(default_factory=dict)  # of a table's rows
    column: str | None = None  # where the answers came from, in a table that holds more
    receipt: Receipt = field(default_factory=Receipt)  # where chid made the predictions

    @classmethod
    def of(cls, source: Answers, gold: bool = False) -> "AnswerSheet":
        """`gold` says which is wanted, where a table has both gold answers and predictions."""
        if is_path(source):
            sheet = cls.parse(str(source), without_asides(read_text(Path(source))), gold)
            return replace(sheet, receipt=read_receipt(Path(source)) or sheet.receipt)
        name = "the answers" if gold else "the predictions"
        if not isinstance(source, Mapping):
            return _from_rows(name, list(given_objects(name, source)), gold)
        plain = {
            str(blank): int(value) if isinstance(value, np.integer) else value
            for blank, value in source.items()
        }
        # A dictionary may have been added to since, so its data's digest is not held against it.
        receipt = replace(source.receipt, data=()) if isinstance(source, Predictions) else Receipt()
        return cls(name, plain, receipt=receipt)._as_opencompass()

    @classmethod
    def parse(cls, name: str, text: str, gold: bool = False) -> "AnswerSheet":
        if not text.strip():
            raise ChidError(f"{name}: the file is empty")
        if text.lstrip()[0] not in "{[":
            sheet = _from_rows(name, list(_csv_rows(name, text)), gold)
            return replace(sheet, text=text, form="table")
        if given := _object_of_tags(text):
            return cls(name, given, text)
        decoder = json.JSONDecoder(object_pairs_hook=_Pairs)
        objects = list(scan_objects(Path(name), text, decoder=decoder))
        rows = [(line, dict(pairs)) for line, pairs in objects]
        if rows and all(opencompass.is_record(row) and "idx" in row for _, row in rows):
            blanks = [str(row["idx"]) for _, row in rows]
            sheet = cls(name, {str(row["idx"]): row for _, row in rows}, text)
            return sheet.without_repeats(blanks)._as_opencompass()
        if rows and id_column(list(rows[0][1])):
            return replace(_from_rows(name, rows, gold), text=text)
        for line, row in rows:
            if "candidates" in row or "chid_scores" in row:
                raise error_at(name, line, _NOT_ANSWERS)
        pairs = [pair for _, pairs in objects for pair in pairs]
        given = {blank: dict(value) if type(value) is _Pairs else value for blank, value in pairs}
        sheet = cls(name, given, text).without_repeats([blank for blank, _ in pairs])
        return sheet._as_opencompass()

    def _as_opencompass(self) -> "AnswerSheet":
        if not opencompass.is_record(next(iter(self.given.values()), None)):
            return self
        return replace(self, form="opencompass", receipt=Receipt(outside=True))

    def without_repeats(self, blanks: Sequence[str]) -> "AnswerSheet":
        if len(self.given) < len(blanks):
            blank = next(blank for blank, count in Counter(blanks).items() if count > 1)
            raise self.error(blank, f"{blank} is given more than once")
        return self

    def error(self, blank: str, cause: object) -> ChidError:
        """An error at the last line that names the blank."""
        if blank in self.lines:
            return error_at(self.name, self.lines[blank], cause)
        place = self.text.rfind(f'"{blank}"')
        if place < 0:
            return ChidError(f"{self.name}: {cause}")
        return error_at(self.name, self.text.count("\n", 0, place) + 1, cause)

    def checked_against(self, dataset: Dataset) -> Array:
        """The indices of predictions, which must be for exactly this data."""
        sheet = self._by_id(dataset)
        indices = sheet.indices(dataset.blanks, dataset.path)
        check_made_for(dataset, self.receipt.data, list(sheet.given), self.name)
        return indices

    def covering(self, dataset: Dataset) -> Array:
        """The same for predictions that may leave blanks out, which get -1."""
        sheet, ids = self._by_id(dataset), list(map(str, dataset.blanks.ids))
        sheet._refuse_extra(ids, dataset.path)
        check_made_for(dataset, self.receipt.data, list(sheet.given), self.name)
        rows = np.flatnonzero([not _is_empty(sheet.given.get(blank)) for blank in ids])
        if not len(rows):
            raise ChidError(f"{self.name}: has no prediction for any blank of {dataset.path}")
        chosen = np.full(len(dataset), -1)
        chosen[rows] = sheet.indices(dataset.blanks.take(rows), dataset.path, allow_extra=True)
        return chosen

    def _by_id(self, dataset: Dataset) -> "AnswerSheet":
        """OpenCompass numbers the data's rows, and keeps each reply as the model gave it."""
        if self.form != "opencompass":
            return self
        given, unread, row_of = {}, [], {str(row): row for row in range(len(dataset))}
        for key, record in self.given.items():
            row = row_of.get(key)
            if not opencompass.is_record(record):
                raise self.error(key, f'record {key} has no "origin_prompt" and "prediction"')
            if row is None or not opencompass.asks_about(record, dataset, row):
                raise self.error(
                    key,
                    f"made for other data: the prompt of record {key} does not quote that row of "
                    f"{dataset.path}. If OpenCompass split its work, join the parts in order",
                )
            index = opencompass.read_reply(record["prediction"], dataset.blanks.candidates_of(row))
            if index is None:
                unread.append(key)
            else:
                given[str(dataset.blanks.ids[row])] = index
        if unread:
            note(
                f"{self.name}: {len(unread):,} of {len(self.given):,} replies name no single "
                f"candidate, and count as no prediction: records {examples(unread)}"
            )
        return AnswerSheet(self.name, given)

    def _refuse_extra(self, ids: Sequence[str], data: Path) -> None:
        if extra := sorted(self.given.keys() - set(ids)):
            cause = f"{len(extra):,} extra tags are not in {data}: {examples(extra)}"
            raise self.error(extra[0], cause)

    def indices(self, blanks: Blanks, data: Path, allow_extra: bool = False) -> Array:
        """An index for each blank, in the data's order."""
        keys = list(map(str, blanks.ids))
        missing = [key for key in keys if key not in self.given]
        if missing:
            others = examples(sorted(self.given.keys() - set(keys)))
            raise ChidError(
                f"{self.name}: has no answer for {len(missing):,} of the {len(keys):,} blanks "
                f"in {data}: {examples(missing)}" + (f". It has {others} instead" if others else "")
            )
        if len(self.given) > len(keys) and not allow_extra:
            self._refuse_extra(keys, data)
        indices = [self.given[key] for key in keys]
        for row, choices in enumerate(blanks.candidates.lengths.tolist()):
            if type(indices[row]) is not int or not 0 <= indices[row] < choices:
                try:
                    indices[row] = parse_answer(indices[row], blanks.candidates_of(row), keys[row])
                except ChidError as cause:
                    where = f' (read from "{self.column}")' if self.column else ""
                    raise self.error(keys[row], f"{cause}{where}") from None
        return np.array(indices)


def _is_empty(value: object) -> bool:
    """As JSON, pandas and spreadsheets write a missing value."""
    return type(value) is not int and str(value).strip().lower() in _NO_PREDICTION


def _object_of_tags(text: str) -> dict[str, Any] | None:
    """CLUE's own form, which may hold millions. A colon a tag shows that none is repeated."""
    if (count := text.count(":")) != text.count('"#idiom'):
        return None
    try:
        given = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return given if isinstance(given, dict) and len(given) == count else None


class _Pairs(list[tuple[str, Any]]):
    """A JSON object as it was written. A dict would hide a repeated tag."""

    def __repr__(self) -> str:
        return repr(dict(self))


def _from_rows(name: str, rows: Sequence[tuple[int, Row]], gold: bool) -> AnswerSheet:
    if not rows:
        raise ChidError(f"{name}: holds no answers: no row has a blank's tag or id")
    first_line, first = rows[0]
    key = id_column(list(first))
    try:
        if key is None:
            raise ChidError('no "id" or "tag" says which blank this answers')
        column = answer_column([row for _, row in rows[:_ROWS_TO_JUDGE]], gold)
    except ChidError as cause:
        raise error_at(name, first_line, _NOT_ANSWERS if _is_data(first) else cause) from None
    for line, row in rows:
        if lacking := [title for title in (key, column) if title not in row]:
            raise error_at(name, line, f'has no "{lacking[0]}"')
        if _is_empty(row[key]):
            raise error_at(name, line, f'its "{key}" is empty, so it names no blank')
    blanks = [_FLOAT_ID.sub(r"\1", str(row[key])) for _, row in rows]
    return AnswerSheet(
        name,
        {blank: row[column] for blank, (_, row) in zip(blanks, rows, strict=True)},
        form="lines" if (key, column) == ("id", "answer") else "table",
        lines={blank: line for blank, (line, _) in zip(blanks, rows, strict=True)},
        column=column if len(first) > 2 else None,
    ).without_repeats(blanks)


def _is_data(row: Row) -> bool:
    return "candidates" in row and row.keys() <= {"id", "content", "candidates", "group", "scores"}


def _csv_rows(name: str, text: str) -> Iterator[tuple[int, Row]]:
    """Rows by the header's titles. With no header to say more, a row is a tag and its answer."""
    header: list[str] = []
    in_header = True
    delimiter = max(",;\t", key=text.count)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            filled = [cell for cell in cells if cell]
            if not filled:
                continue
            in_header = in_header and not header and not any(map(_DATA_CELL.search, cells))
            if in_header:
                header = cells if id_column(cells) and len(filled) > 1 else []
                if len(set(filled)) < len(filled) and header:
                    raise error_at(name, rows.line_num, "two columns have the same title")
            elif header:
                yield (
                    rows.line_num,
                    {t: c for t, c in zip_longest(header, cells, fillvalue="") if t},
                )
            elif len(filled) == 2 or (len(cells) > 1 and filled == cells[:1]):
                yield rows.line_num, {"id": filled[0], "answer": "".join(filled[1:])}
            else:
                cause = f"expected a tag and its answer, found {brief(delimiter.join(row))!r}"
                raise error_at(name, rows.line_num, f"{cause}; more columns need a header with id")
    except csv.Error as error:
        raise error_at(name, rows.line_num, f"not CSV ({error})") from None


def prediction_bytes(predictions: Mapping[BlankId, int], layout: str) -> bytes:
    """Predictions in the form that the layout's leaderboard takes."""
    if layout == "fewclue":
        return b"".join(json_line({"id": i, "answer": a}) for i, a in predictions.items())
    return json.dumps(dict(predictions), indent=2, ensure_ascii=False).encode() + b"\n"


def write_predictions(path: PathLike, predictions: Predictions, layout: str) -> None:
    is_csv = Path(path).suffix.lower() == ".csv"
    content = _csv_bytes(path, predictions) if is_csv else prediction_bytes(predictions, layout)
    write_bytes(path, [content])
    write_receipt(Path(path), predictions.receipt)


def _csv_bytes(path: PathLike, predictions: Predictions) -> bytes:
    if formulas := [
        blank for blank in predictions if str(blank).lstrip().startswith(tuple("=+-@"))
    ]:
        raise ChidError(f"{path}: a spreadsheet would run the id {examples(formulas)}; write JSON")
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(predictions.items())
    return table.getvalue().encode()
