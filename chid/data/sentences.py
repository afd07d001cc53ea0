"""Sentences typed with `____` for the blank, and lists of idioms to try in them."""

import re
from collections.abc import Sequence
from pathlib import Path

import orjson

from chid.data.folders import SAMPLE
from chid.data.json_records import read_lines
from chid.data.reader import read_questions
from chid.data.records import BLANK, Dataset, Record, collect
from chid.errors import ChidError, error_at
from chid.files import PathLike

_TYPED_BLANK = re.compile(r"[_＿]{2,}|#idiom\d*#|[(（]\s*[)）]")


def sentence_dataset(sentences: Sequence[str], candidates: Sequence[str]) -> Dataset:
    """One blank a sentence, each offered all the candidates."""
    if re.search("[\ud800-\udfff]", "".join([*sentences, *candidates])):
        raise ChidError("the text is not UTF-8; set your terminal's encoding to UTF-8")
    idioms = list(dict.fromkeys(filter(None, map(str.strip, candidates))))
    if not idioms:
        raise ChidError("there are no candidates to rank")
    records = []
    for number, sentence in enumerate(sentences):
        text, blanks = _TYPED_BLANK.subn(BLANK, sentence.replace(BLANK, ""))
        if blanks != 1:
            raise ChidError(f"mark exactly one blank with ____; this text has {blanks}")
        records.append(Record([text], False, [number], [idioms], None))
    return collect(Path("the sentence"), "fewclue", records)


def split_idioms(text: str) -> list[str]:
    """A list as people type one. A Chinese comma may be part of a two-clause idiom."""
    listed = re.split(r"[\s,、;；]+", text)
    return [
        i for part in listed for i in (part.split("，") if part.count("，") > 1 else [part]) if i
    ]


def read_idioms(path: PathLike) -> list[str]:
    """A JSON array, a dictionary such as `idiomDict.json`, or plain text."""
    text = "".join(read_lines(Path(path)))
    if not text.lstrip().startswith(("[", "{")):
        return split_idioms(text)
    try:
        idioms = list(orjson.loads(text))
    except orjson.JSONDecodeError as error:
        raise error_at(path, error.lineno, f"not valid JSON ({error.msg})") from None
    if not all(isinstance(idiom, str) for idiom in idioms):
        raise ChidError(f"{path}: expected a list of idioms as strings")
    return idioms


def reference_dataset() -> Dataset:
    """Bundled passages and idioms that stand for ordinary text. They have no answers."""
    idioms = read_questions(SAMPLE / "train.json").blanks.idioms
    return sentence_dataset([line.strip() for line in read_lines(SAMPLE / "reference.txt")], idioms)
