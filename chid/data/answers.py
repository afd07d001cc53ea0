"""Files that give each blank an index: answers and predictions, as JSON, JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chid.data.json_records import read_lines, scan_objects
from chid.data.layouts import parse_answer
from chid.data.ragged import Array
from chid.data.records import BlankId, Blanks
from chid.errors import ChidError, brief, error_at, examples
from chid.files import PathLike, json_line, write_bytes

Predictions = Mapping[BlankId, int]


@dataclass(frozen=True)
class AnswerSheet:
    """What a file says, before it is checked against any data."""

    name: str
    given: dict[str, Any]
    text: str = ""
    form: str = "object"  # or "lines" or "csv"

    @classmethod
    def of(cls, source: PathLike | Predictions) -> "AnswerSheet":
        if isinstance(source, Mapping):
            plain = {
                str(blank): int(value) if isinstance(value, np.integer) else value
                for blank, value in source.items()
            }
            return cls("the predictions", plain)
        return cls.parse(str(source), "".join(read_lines(Path(source))))

    @classmethod
    def parse(cls, name: str, text: str) -> "AnswerSheet":
        if not text.strip():
            raise ChidError(f"{name}: the file is empty")
        if text.lstrip()[0] in "{[":
            form, pairs = _json_pairs(name, text)
        else:
            form, pairs = "csv", list(_csv_pairs(name, text))
        sheet = cls(name, dict(pairs), text, form)
        if len(sheet.given) < len(pairs):
            seen = set()
            for blank, _ in pairs:
                if blank in seen:
                    raise sheet.error(blank, f"{blank} is given more than once")
                seen.add(blank)
        return sheet

    def error(self, blank: BlankId, cause: object) -> ChidError:
        """An error at the last line that names the blank."""
        prefix = r'"id"\s*:\s*"?' if self.form == "lines" else r"(?<!\w)"
        matches = list(re.finditer(prefix + re.escape(str(blank)) + r"(?!\w)", self.text))
        if not matches:
            return ChidError(f"{self.name}: {cause}")
        return error_at(self.name, self.text.count("\n", 0, matches[-1].start()) + 1, cause)

    def indices(self, blanks: Blanks, data: Path, allow_extra: bool = False) -> Array:
        """An index for each blank, in the data's order."""
        keys = list(map(str, blanks.ids))
        missing = [key for key in keys if key not in self.given]
        if missing:
            raise ChidError(
                f"{self.name}: has no answer for {len(missing):,} of the {len(keys):,} blanks "
                f"in {data}: {examples(missing)}"
            )
        if len(self.given) > len(keys) and not allow_extra:
            extra = sorted(self.given.keys() - set(keys))
            cause = f"{len(extra):,} extra tags are not in {data}: {examples(extra)}"
            raise self.error(extra[0], cause)
        indices = []
        for key, choices in zip(keys, blanks.candidates.lengths.tolist(), strict=True):
            try:
                indices.append(parse_answer(self.given[key], choices, key))
            except ChidError as cause:
                raise self.error(key, cause) from None
        return np.array(indices)


def _json_pairs(name: str, text: str) -> tuple[str, list[tuple[str, Any]]]:
    decoder = json.JSONDecoder(object_pairs_hook=list)  # a dict would hide a repeated tag
    form, pairs = "object", []
    for line, items in scan_objects(Path(name), text, decoder=decoder):
        fields = dict(items)
        if "id" in fields and "answer" in fields:
            form = "lines"
            pairs.append((str(fields["id"]), fields["answer"]))
        elif "id" in fields or "candidates" in fields or "chid_scores" in fields:
            raise error_at(name, line, "expected answers, but this is a record of data or scores")
        else:
            pairs += items
    return form, pairs


def _csv_pairs(name: str, text: str) -> Iterator[tuple[str, str]]:
    in_header, columns = True, None
    delimiter = max(",;\t", key=text.count)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if in_header and not any(re.search(r"#idiom|^[\d:]+$", cell) for cell in cells):
                columns = _named_columns(cells) or columns
            elif any(cells):
                in_header = False
                if columns:
                    cells = [cells[n] for n in columns if n < len(cells)]
                pair = [cell for cell in cells if cell]
                if len(pair) != 2:
                    cause = f"expected a tag and its answer, found {brief(delimiter.join(row))!r}"
                    raise error_at(name, rows.line_num, cause)
                yield pair[0], pair[1]
    except csv.Error as error:
        raise error_at(name, rows.line_num, f"not CSV ({error})") from None


def _named_columns(header: list[str]) -> list[int] | None:
    """Where the tags and the answers are, if the header leaves no doubt."""
    found = [
        [n for n, title in enumerate(header) if title.lower() in titles]
        for titles in (("tag", "id"), ("answer", "label", "prediction", "index"))
    ]
    return [places[0] for places in found] if all(len(places) == 1 for places in found) else None


def prediction_bytes(predictions: Predictions, layout: str) -> bytes:
    """Predictions in the form that the layout's leaderboard takes."""
    if layout == "fewclue":
        return b"".join(json_line({"id": i, "answer": a}) for i, a in predictions.items())
    return json.dumps(dict(predictions), indent=2, ensure_ascii=False).encode() + b"\n"


def write_predictions(path: PathLike, predictions: Predictions, layout: str) -> None:
    if Path(path).suffix.lower() != ".csv":
        write_bytes(path, [prediction_bytes(predictions, layout)])
        return
    if formulas := [
        blank for blank in predictions if str(blank).lstrip().startswith(tuple("=+-@"))
    ]:
        raise ChidError(f"{path}: a spreadsheet would run the id {examples(formulas)}; write JSON")
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(predictions.items())
    write_bytes(path, [table.getvalue().encode()])
