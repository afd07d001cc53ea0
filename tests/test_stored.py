"""What an earlier release wrote must still open, and give the same numbers."""

import shutil
from pathlib import Path

import pytest
from tiny import read_lines

import chid


@pytest.fixture(
    params=sorted((Path(__file__).parent / "stored").glob("*.zip")), ids=lambda p: p.stem
)
def stored(request, tmp_path):
    """A backbone, data, a run of each scorer stopped at step 2 of 4, and a cloze export."""
    shutil.unpack_archive(request.param, tmp_path)


@pytest.mark.parametrize(("model", "run"), [("choice",) * 2, ("cloze",) * 2, ("export", "cloze")])
def test_models_give_their_stored_scores(stored, model, run):
    expected = chid.read_scores(f"{run}/dev_scores.jsonl").table.values
    assert chid.Predictor(model).score("data/dev.json").table.values == pytest.approx(
        expected, abs=1e-3
    )


def test_runs_report_and_resume(stored, scorer):
    report = chid.report("data/dev.json", f"{scorer}/dev_scores.jsonl", "r.html", run=scorer)
    assert report.accuracy == read_lines(f"{scorer}/metrics.jsonl")[-1]["dev_accuracy"]
    chid.train(resume=True, out=scorer, device="cpu")
    assert [row["step"] for row in read_lines(f"{scorer}/metrics.jsonl")] == [1, 2, 2, 3, 4, 4]
