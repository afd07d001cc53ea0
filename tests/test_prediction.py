import shutil

import numpy as np
import pytest
from tiny import read_json, read_lines, write_json, write_lines

import chid
from chid.choices import DEFAULT_MODEL
from chid.data.sentences import split_idioms

SENTENCE = "他做事总是____，从不拖延。"


def test_scores_ignore_batch_size_order_and_other_groups(runs, scorer, backbone, data, tmp_path):
    groups = read_lines(data / "dev.json")
    fewer = [group | {"content": group["content"][::-1]} for group in groups[:2:-1]]
    part = write_lines(tmp_path / "part.json", fewer)
    for model in (runs[scorer].folder, backbone):
        whole = chid.Predictor(model).score(data / "dev.json")
        some = chid.Predictor(model, batch_size=3).score(part)
        rows = np.array([whole.blanks.ids.index(blank) for blank in some.blanks.ids])
        assert some.table.values == pytest.approx(whole.table.take(rows).values, abs=1e-3)


def test_answers_beside_the_input_are_never_read(runs, data, tmp_path):
    copy = shutil.copy(data / "dev.json", tmp_path)
    (tmp_path / "dev_answer.json").write_text("not even JSON")
    run = runs["cloze"].folder
    assert chid.predict(copy, run) == read_json(run / "dev_predictions.json")


def test_an_ensemble_is_the_same_from_models_and_from_scores(cli, runs, data):
    models = [flag for run in runs.values() for flag in ("--model", run.folder)]
    cli("predict", data / "dev.json", *models, "--out", "a.json", "--scores", "a.jsonl")
    files = [run.folder / "dev_scores.jsonl" for run in runs.values()]
    assert read_json("a.json") == chid.decode(files) == chid.decode("a.jsonl")
    mean = np.mean([chid.read_scores(file).table.values for file in files], 0)
    assert chid.read_scores("a.jsonl").table.values == pytest.approx(mean, abs=1e-4)


def test_fill(cli, runs, scorer, tmp_path):
    model = runs[scorer].folder
    ranked = chid.Predictor(model).fill(SENTENCE)
    chances = [chance for _, chance in ranked]
    assert (len(ranked), sum(chances)) == pytest.approx((90, 1))
    assert chances == sorted(chances, reverse=True)
    idioms = write_json(tmp_path / "idioms.json", ["雷厉风行", "莫须有"])
    listed = cli("fill", SENTENCE, "--model", model, "--candidates", "雷厉风行、莫须有")
    assert listed == cli("fill", SENTENCE, "--model", model, "--idioms", idioms)
    assert len(listed[1].splitlines()) == 2


def test_typed_lists():
    assert split_idioms("甲乙 丙丁,戊己、庚辛\r\n") == ["甲乙", "丙丁", "戊己", "庚辛"]
    assert split_idioms("一举两得，半途而废，画蛇添足") == ["一举两得", "半途而废", "画蛇添足"]
    assert split_idioms("塞翁失马，焉知非福") == ["塞翁失马，焉知非福"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["没有空格", "--candidates", "甲"], "exactly one blank"),
        ([SENTENCE], "--candidates or --idioms"),
    ],
)
def test_fill_explains_itself(cli, arguments, message):
    code, _, err = cli("fill", *arguments)
    assert code == 2
    assert message in err


@pytest.mark.real_model
def test_the_real_model_needs_no_training(data):
    predictor = chid.Predictor(DEFAULT_MODEL)
    assert chid.evaluate(data / "dev.json", predictor.predict(data / "dev.json")).accuracy > 0.7
    # Each length must be able to win against the others.
    cases = {
        "莫须有": "岳飞被秦桧以____的罪名杀害。",
        "赞不绝口": "客人们尝了这道菜，个个____。",
        "小巫见大巫": "这点损失和那场大灾难比起来，简直是____。",
        "有志者事竟成": "只要坚持努力，就一定能成功，正所谓____。",
        "冰冻三尺非一日之寒": "这些问题是多年积累下来的，____，不可能很快解决。",
    }
    assert [predictor.fill(text, list(cases))[0][0] for text in cases.values()] == list(cases)
