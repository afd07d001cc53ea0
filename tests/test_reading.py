import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import write_json, write_lines

from chid import ChidError, read_dataset, read_scores
from chid.data import archive, json_records
from chid.data.answers import AnswerSheet
from chid.data.folders import find_files
from chid.data.idioms import read_idioms
from chid.data.records import ALONE

IDIOMS = ["画蛇添足", "莫须有", "五十步笑百步"]
GROUPS = [
    {"candidates": IDIOMS, "content": ["甲#idiom1#乙\u2028😀#idiom000002#", "丙#idiom12345678#"]},
    {"candidates": IDIOMS[:2], "content": ["#idiom4#丁"]},
]
ANSWERS = {"#idiom1#": 2, "#idiom000002#": 0, "#idiom12345678#": 1, "#idiom4#": 1}
LINES = [json.dumps(group, ensure_ascii=False) for group in GROUPS]
ACL = {"content": "甲#idiom#乙#idiom#", "realCount": 2, "candidates": [IDIOMS, IDIOMS[::-1]]}
FEWCLUE = {"id": 7, "content": "甲#idiom#", "candidates": IDIOMS}


@pytest.fixture
def dev(tmp_path):
    write_json(tmp_path / "dev_answer.json", ANSWERS)
    return write_lines(tmp_path / "dev.json", GROUPS)


def test_clue_layout(dev):
    dataset = read_dataset(dev)
    assert dataset.blanks.ids == list(ANSWERS)
    assert dataset.answers.tolist() == [2, 0, 1, 1]
    assert dataset.blanks.groups.tolist() == [0, 0, 0, 1]
    assert dataset.blanks.candidates_of(3) == IDIOMS[:2]
    assert dataset.around(1) == ("甲____乙\u2028😀", "")


@pytest.mark.parametrize(
    ("record", "ids", "answers"),
    [
        (
            GROUPS[1] | {"idx": 0, "answers": {"text": ["莫须有"], "candidate_id": [1]}},
            ["#idiom4#"],
            [1],
        ),
        (GROUPS[1] | {"answers": {"text": [], "candidate_id": []}}, ["#idiom4#"], None),
        (ACL | {"groundTruth": [IDIOMS[0]] * 2}, ["1:1", "1:2"], [0, 2]),
        (ACL, ["1:1", "1:2"], None),
        (FEWCLUE | {"answer": "2"}, [7], [2]),
        (FEWCLUE | {"answer": 2.0}, [7], [2]),
        (FEWCLUE | {"answer": "0.0"}, [7], [0]),
        (FEWCLUE, [7], None),
        ({"text": json.dumps(ACL | {"groundTruth": [IDIOMS[0]] * 2})}, ["1:1", "1:2"], [0, 2]),
    ],
)
def test_other_layouts(tmp_path, record, ids, answers):
    dataset = read_dataset(write_lines(tmp_path / "any.txt", [record]))
    assert dataset.blanks.ids == ids
    assert (dataset.answers if dataset.answers is None else dataset.answers.tolist()) == answers
    assert (dataset.blanks.groups == ALONE).all() == (dataset.blanks.layout != "clue")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\n".join(LINES),
        "\r\n".join(LINES) + "\r\n",
        "\n\n" + "\n \n".join(LINES) + "\n\n",
        "\n".join(map(json.dumps, GROUPS)),
        json.dumps(GROUPS, ensure_ascii=False),
        json.dumps(GROUPS, indent=2),
        "\n".join(json.dumps(group, indent=2) for group in GROUPS),
        LINES[0] + "\n\ufeff" + LINES[1],
        "\n".join(json.dumps(group | {"id": "x", "source": None}) for group in GROUPS),
    ],
)
def test_data_as_people_save_it(dev, text):
    clean = read_dataset(dev)
    dev.write_bytes(text.encode())
    assert read_dataset(dev).digest == clean.digest


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dev_answer.json", json.dumps({tag: str(index) for tag, index in ANSWERS.items()})),
        ("dev_answer.json", json.dumps(ANSWERS | {"#idiom99#": 0})),
        ("dev_answer.csv", "".join(f"{tag},{index}\n" for tag, index in ANSWERS.items())),
        (
            "dev_answer.csv",
            "\ufefftag,answer\r\n" + "\r\n".join(f' "{t}", {i} ' for t, i in ANSWERS.items()),
        ),
        ("dev_answer.csv", "\n".join([",answer,tag", *(f"7,{i},{t}" for t, i in ANSWERS.items())])),
        ("dev_answer.csv", "\n\n".join(f"{tag};{index};" for tag, index in ANSWERS.items())),
    ],
)
def test_answers_as_people_save_them(dev, name, text):
    dev.with_name("dev_answer.json").unlink()
    dev.with_name(name).write_bytes(text.encode())
    assert read_dataset(dev).answers.tolist() == [2, 0, 1, 1]


def second(record):
    return f"{LINES[0]}\n{json.dumps(record)}\n".encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "dev.json: the file is empty"),
        (b"[]", "holds no blanks"),
        (b"\n" + LINES[1].encode("gbk"), "line 2: not UTF-8.*iconv"),
        (LINES[1].encode("utf-16"), "line 1: not UTF-8"),
        (f"{LINES[0]}\n{LINES[1][:-9]}".encode(), "line 2: .*cut off"),
        (f"{LINES[0][:-1]}\n{LINES[1]}".encode(), "line 1: .*cut off"),
        (f"[{LINES[0]},\n".encode(), "cut off"),
        (b"__import__('os').mkdir('ran')", "line 1: expected a JSON object"),
        (b'{"a":' * 100_000, "line 1: not valid JSON"),
        (LINES[1].replace("丁", r"\ud83d").encode(), "line 1: not valid JSON"),
        (second(GROUPS[0]), "line 2: #idiom1# is repeated: it is also on line 1"),
        (second(GROUPS[1] | {"content": ["#idiom4#甲#idiom5乙"]}), "line 2: broken tag"),
        (second(GROUPS[1] | {"content": ["#idiom4#甲idiom5#"]}), "line 2: broken tag"),
        (second(GROUPS[1] | {"content": ["甲"]}), "line 2: the record has no blank"),
        (second(GROUPS[1] | {"candidates": ["甲", 3]}), "line 2: .*list of idioms"),
        (second(GROUPS[1] | {"candidates": ["甲"] * 5001}), "line 2: .*limit is 5,000"),
        (second({"text": "甲"}), 'line 2: .*no "content"'),
        (second({"text": LINES[1][:-9]}), 'line 2: the record in "text" is cut off'),
        (second(FEWCLUE), "line 2: .*fewclue layout"),
        (json.dumps(ACL | {"candidates": [IDIOMS]}).encode(), "line 1: 2 blanks, but 1 candidate"),
        (json.dumps(ACL | {"groundTruth": ["甲", "乙"]}).encode(), "line 1: .*not among"),
        (json.dumps(FEWCLUE | {"answer": 3}).encode(), "line 1: .*out of range 0 to 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_names_file_line_and_cause(dev, content, message):
    dev.write_bytes(content)
    with pytest.raises(ChidError, match=message) as caught:
        read_dataset(dev)
    assert str(caught.value).startswith(str(dev))


@pytest.mark.parametrize(
    ("value", "message"),
    [(2, "out of range"), (-1, "out of range"), (True, "not an integer"), (0.5, "not an integer")],
)
def test_bad_answer(dev, value, message):
    write_json(dev.with_name("dev_answer.json"), ANSWERS | {"#idiom4#": value})
    with pytest.raises(ChidError, match=f"dev_answer.json, line 5: .*#idiom4#.*{message}"):
        read_dataset(dev)


def test_missing_and_repeated_answers(dev):
    answers = dev.with_name("dev_answer.json")
    write_json(answers, {"#idiom1#": 2})
    with pytest.raises(ChidError, match="no answer for 3 of the 4 blanks.*#idiom000002#"):
        read_dataset(dev)
    answers.write_text('{"#idiom1#": 2,\n"#idiom1#": 1}')
    with pytest.raises(ChidError, match="line 2: #idiom1# is given more than once"):
        read_dataset(dev)


@pytest.mark.parametrize(
    "table",
    ["id,answer\n#idiom1#,2\n,1\n,0\n", '{"id": 0, "answer": 2}\n\n{"id": null, "answer": 1}'],
)
def test_a_row_with_no_id_is_named(dev, table):
    dev.with_name("dev_answer.json").write_text(table)
    with pytest.raises(ChidError, match='line 3: its "id" is empty'):
        read_dataset(dev)


def test_a_group_that_repeats_an_answer_stays_whole(dev, capsys):
    write_json(dev.with_name("dev_answer.json"), ANSWERS | {"#idiom1#": 0})
    assert read_dataset(dev).blanks.groups.tolist() == [0, 0, 0, 1]
    assert "1 group(s) repeat an answer" in capsys.readouterr().err


def test_line_limit(dev, monkeypatch):
    monkeypatch.setattr(json_records, "MAX_LINE_CHARACTERS", 50)
    with pytest.raises(ChidError, match="line 1: longer than the limit"):
        read_dataset(dev)


def make_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in members.items():
            file.writestr(name, text)
    return path


def test_zip_with_folders_and_escapes(tmp_path):
    members = {
        "顶 层/dev.json": LINES[1],
        "__MACOSX/顶 层/._dev.json": "x",
        "../../train.json": "x",
    }
    found = find_files(make_zip(tmp_path / "数据.zip", members))
    assert read_dataset(found.dev).blanks.ids == ["#idiom4#"]
    assert found.train.parent == found.dev.parent
    assert found.dev.resolve().is_relative_to(tmp_path / "output" / "cache")


def test_bad_zips(tmp_path, monkeypatch):
    with pytest.raises(ChidError, match="two files named dev.json"):
        find_files(make_zip(tmp_path / "a.zip", {"a/dev.json": "1", "b/dev.json": "2"}))
    (tmp_path / "b.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:-30])
    with pytest.raises(ChidError, match="not a usable zip"):
        find_files(tmp_path / "b.zip")
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ChidError, match="limits are"):
        find_files(make_zip(tmp_path / "c.zip", {"dev.json": " " * 2000}))
    assert not list((tmp_path / "output" / "cache").glob("*.*-*"))


WORDS = st.sampled_from(["#idiom#", "#idiom1#", "甲#idiom2#", "#idiom", "甲", "", "1", "\0"])
KEYS = st.sampled_from(
    [*GROUPS[0], *ACL, *FEWCLUE, "answer", "answers", "candidate_id", "groundTruth"]
) | st.sampled_from(["group", "scores", "chid_scores", "signature", "#idiom1#"])
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
SCORES = {"id": 1, "group": 0, "candidates": ["甲"], "scores": [0.5]}
RECORDS = st.builds(
    lambda valid, changes: json.dumps(valid | changes).encode(),
    st.sampled_from([*GROUPS, ACL, FEWCLUE, SCORES, {}]),
    st.dictionaries(KEYS, VALUES, max_size=2),
)


@pytest.mark.parametrize(
    "read", [read_dataset, read_scores, AnswerSheet.of, read_idioms, find_files]
)
@given(lines=st.lists(RECORDS | st.binary(max_size=12), max_size=3), cut=st.integers(0, 3))
def test_readers_raise_only_our_error(tmp_path, read, lines, cut):
    content = b"\n".join(lines)
    path = tmp_path / "any.json"
    path.write_bytes(content[: len(content) - cut // 3])
    try:
        assert read(path) is not None
    except ChidError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("name", "blanks"),
    [
        ("chid-grouped/dev.json", 1424),
        ("chid-original/dev.jsonl", 1453),
        ("fewclue/test.json", 2000),
    ],
)
def test_real_files(shared, name, blanks):
    assert len(read_dataset(shared / name)) == blanks
