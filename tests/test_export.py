import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
from test_models import FAMILIES
from tiny import read_json, read_lines, save_model, write_json

import chid
from chid.backbones.machine import cpu_flags, has_fast_int8
from chid.choices import DEFAULT_MODEL
from chid.inference import agreement, openvino_engine


@pytest.fixture(scope="module")
def exports(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    return {name: chid.export(run.folder, folder / name, True) for name, run in runs.items()}


@pytest.fixture
def vnni(monkeypatch):
    """Where the CPU lacks it, int8's rounded values are multiplied in fp32, so none saturate."""
    if has_fast_int8():
        return
    core = openvino_engine.openvino.Core
    compile_model = core.compile_model
    exact = {"LP_TRANSFORMS_MODE": "NO", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}

    def simulated(self, model, device_name, config):
        return compile_model(self, model, device_name, config | exact)

    monkeypatch.setattr(core, "compile_model", simulated)
    monkeypatch.setattr(openvino_engine, "has_fast_int8", lambda: True)


def test_fp32_gives_paddles_scores(exports, runs, scorer, data):
    scores = chid.Predictor(exports[scorer], batch_size=7).score(data / "dev.json")
    expected = chid.read_scores(runs[scorer].folder / "dev_scores.jsonl")
    assert scores.table.values == pytest.approx(expected.table.values, abs=1e-3)
    assert scores.signature["chosen_on"] == expected.signature["chosen_on"]


@pytest.mark.parametrize("head", ["ForMultipleChoice", "ForMaskedLM"])
def test_ernie_trains_and_exports(train, data, tmp_path, head):
    prefix, tokens, options = FAMILIES["ernie-3.0"]
    save_model(tmp_path / "ernie", prefix + head, tokens, **options)
    scorer = "cloze" if head == "ForMaskedLM" else "choice"
    run = train(model=tmp_path / "ernie", scorer=scorer, max_steps=2)
    scores = chid.Predictor(chid.export(run.folder, "export")).score(data / "dev.json")
    expected = chid.read_scores(run.folder / "dev_scores.jsonl")
    assert scores.table.values == pytest.approx(expected.table.values, abs=1e-3)


def test_an_export_needs_no_paddle_and_reports_no_usage(exports, runs, data):
    program = f"""
import sys
sys.modules.update(paddle=None, paddlenlp=None, nncf=None, safetensors=None)
import chid
chid.predict({str(data / "dev.json")!r}, {str(exports["cloze"])!r}, "p.json")
assert not any(module for name, module in sys.modules.items() if "openvino_telemetry" in name)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert read_json("p.json") == read_json(runs["cloze"].folder / "dev_predictions.json")


def test_ctrl_c_still_works_after_exporting_and_dropping_models(runs):
    program = f"""
import ctypes, gc, signal
import chid
export = chid.export({str(runs["cloze"].folder)!r}, "export")
first, second = chid.Predictor(export), chid.Predictor(export)
del first, second
gc.collect()
stack = (ctypes.c_size_t * 3)()
ctypes.CDLL(None).sigaltstack(None, stack)
print(stack[0], flush=True)
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()) == (0, ["0", "handled"])


def test_plain_runtimes_load_the_graphs(exports):
    from chid.backbones.runtime import paddle

    ids = np.array([[3, 9, 1, 12, 4], [3, 1, 10, 4, 0]])
    (scores,) = onnxruntime.InferenceSession(exports["choice"] / "model.onnx").run(
        ["scores"], {"input_ids": ids}
    )
    static = paddle.jit.load(str(exports["choice"] / "paddle" / "model"))
    assert scores == pytest.approx(static(paddle.to_tensor(ids)).numpy(), abs=1e-5)
    cloze = onnxruntime.InferenceSession(exports["cloze"] / "model.onnx")
    assert [port.name for port in cloze.get_inputs() + cloze.get_outputs()] == [
        *("input_ids", "positions", "idiom_ids", "idiom_vectors", "scores", "vectors")
    ]


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_lower_precisions_print_their_agreement(cli, exports, scorer, data, precision, vnni):
    if precision == "bf16" and not cpu_flags() & {"avx512_bf16", "amx_bf16"}:
        pytest.skip("this CPU has no bf16")
    flags = "--model", exports[scorer], "--precision", precision, "--scores", "s.jsonl"
    code, _, err = cli("predict", data / "dev.json", "--out", "p.json", *flags)
    assert code == 0
    assert "agrees with fp32 on" in err
    assert read_lines("s.jsonl")[0]["signature"]["precision"] == precision


def test_int8_scores_do_not_depend_on_the_batch(exports, scorer, data, vnni):
    alone, together = (
        chid.Predictor(exports[scorer], "int8", size).score(data / "dev.json").table.values
        for size in (1, 50)
    )
    assert alone == pytest.approx(together, abs=0.02 * np.std(together))


@pytest.mark.real_model
def test_int8_keeps_the_real_model_close_to_fp32(data, vnni):
    export = chid.export(DEFAULT_MODEL, "export")
    assert not list(export.glob("tmp*"))
    groups = read_lines(data / "dev.json")
    aside = re.sub(r"#idiom\d+#", "", "".join(groups[0]["content"]))[:40]
    longer = [group | {"content": [aside + text for text in group["content"]]} for group in groups]
    exact, fast = (chid.Predictor(export, precision) for precision in ("fp32", "int8"))
    for records, limit in ((groups, 0.02), (longer, 0.025)):
        assert agreement.agreement(fast.score(records), exact.score(records)).shift < limit
    alone = chid.Predictor(export, "int8", batch_size=1).score([*groups[:2], *longer[2:]])
    assert agreement.agreement(alone, fast.score([*groups[:2], *longer[2:]])).shift < 0.01


def test_few_costly_blanks_can_pass_a_precision_but_not_refuse_it(exports, data, capsys, vnni):
    chid.predict(data / "dev.json", exports["choice"], precision="int8")
    assert "on 8 of these blanks" in capsys.readouterr().err
    with pytest.MonkeyPatch.context() as patch, pytest.raises(chid.ChidError, match="on 24 of"):
        patch.setattr(agreement, "MAX_SHIFT", 0)
        chid.predict(data / "dev.json", exports["choice"], precision="int8")


def test_a_harmful_quantisation_is_refused(exports, data, tmp_path, monkeypatch, vnni):
    monkeypatch.setattr(agreement, "MAX_SHIFT", 0)
    with pytest.raises(chid.ChidError, match="int8 harms.*Use --precision fp32"):
        chid.predict(data / "dev.json", exports["cloze"], "p.json", precision="int8")
    assert not (tmp_path / "p.json").exists()


def test_without_vnni_int8_gives_the_answers_of_fp32(exports, data, monkeypatch, capsys):
    monkeypatch.setattr("chid.backbones.machine.cpu_flags", lambda: {"avx2", "avx512f"})
    shutil.unpack_archive(Path(__file__).parent / "stored" / "version-3.zip", "stored")
    for export, dev in ((exports["cloze"], data), ("stored/export", Path("stored/data"))):
        asked, default = (
            chid.Predictor(export, p).score(dev / "dev.json") for p in ("int8", "auto")
        )
        assert np.array_equal(asked.table.values, default.table.values)
        assert asked.signature["precision"] == default.signature["precision"] == "fp32"
        assert capsys.readouterr().err.count("Using fp32: this CPU lacks VNNI") == 1


def test_a_folder_whose_name_is_not_utf_8_holds_a_working_export(pair, data, vnni):
    folder = Path(os.fsdecode("成语".encode("gbk")))
    run = shutil.copytree(pair.folder, folder / folder)
    export = chid.export(run, folder / f"{folder}-export", keep_paddle=True)
    expected = chid.read_scores(pair.folder / "dev_scores.jsonl").table.values
    scores = chid.Predictor(export).score(data / "dev.json")
    assert scores.table.values == pytest.approx(expected, abs=1e-3)
    assert len(chid.predict(data / "dev.json", export, "p.json", "s.jsonl", precision="int8")) == 40


def test_refusals(exports, runs, monkeypatch, tmp_path):
    monkeypatch.setattr("chid.backbones.machine.cpu_flags", lambda: {"avx2", "avx_vnni"})
    with pytest.raises(chid.ChidError, match="lacks avx512_bf16.*fp32 or int8"):
        chid.Predictor(exports["cloze"], "bf16")
    with pytest.raises(chid.ChidError, match="int8 needs an export"):
        chid.Predictor(runs["cloze"].folder, "int8")
    with pytest.raises(chid.ChidError, match="not an empty folder"):
        chid.export(runs["cloze"].folder, exports["cloze"])
    copy = shutil.copytree(exports["cloze"], tmp_path / "copy")
    (copy / "model.onnx").write_text("damaged")
    with pytest.raises(chid.ChidError, match="model.onnx: is missing or damaged"):
        chid.Predictor(copy)
    write_json(copy / "export.json", {"chid_export": 99})
    with pytest.raises(chid.ChidError, match="upgrade chid"):
        chid.Predictor(copy)
    write_json(copy / "export.json", {"chid_export": "1"})
    with pytest.raises(chid.ChidError, match="must be a whole number from 1, not '1'"):
        chid.Predictor(copy)


def test_only_an_approximate_choice_model_is_shortlisted_in_any_order(
    exports, data, monkeypatch, vnni
):
    monkeypatch.setattr("chid.inference.shortlist._LEAST_CHANCE", 0.9)  # tiny models are unsure
    cloze, choice = exports["cloze"], exports["choice"]

    def score(precision, *models):
        scores = chid.Predictor(models, precision).score(data / "dev.json")
        return scores, [member.get("share_read") for member in scores.signature["ensemble"]]

    assert score("fp32", cloze, choice)[1] == [None, None]
    (first, shares), (second, _) = score("int8", cloze, choice), score("int8", choice, cloze)
    assert shares[0] is None
    assert 0 < shares[1] < 1
    assert np.array_equal(first.table.values, second.table.values)
    monkeypatch.setattr("chid.inference.shortlist._LEAST_CHANCE", 1)
    scores, shares = score("int8", cloze, choice)
    assert shares == [None, 0]
    expected = chid.predict(data / "dev.json", cloze, decoder="joint", precision="int8")
    assert chid.decode(scores, decoder="joint") == expected


def test_a_pair_exports_on_a_cuda_build_into_a_folder_with_a_dot_file(
    pair, data, tmp_path, monkeypatch
):
    from chid.backbones.runtime import paddle

    (tmp_path / "export").mkdir()
    (tmp_path / "export" / ".gitkeep").touch()
    # `F.linear` alone sees a CUDA build, and so takes the branch that such a build takes.
    cuda_build = Mock(wraps=paddle, is_compiled_with_cuda=lambda: True)
    monkeypatch.setattr(paddle.nn.functional.common, "paddle", cuda_build)
    scores = chid.Predictor(chid.export(pair.folder, "export")).score(data / "dev.json")
    expected = chid.read_scores(pair.folder / "dev_scores.jsonl")
    assert scores.table.values == pytest.approx(expected.table.values, abs=1e-3)
    assert (tmp_path / "export" / ".gitkeep").exists()
