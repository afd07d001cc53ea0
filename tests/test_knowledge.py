"""What a model learns of each idiom from its uses, plain text and a dictionary."""

import random
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import planted
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_ranks import assert_close_runs, launch
from test_resume import assert_same_run
from tiny import read_json, read_lines, vocabulary, write_json, write_lines

import chid
from chid.backbones.machine import has_bf16
from chid.backbones.weights import read_arrays, read_notes, write_arrays
from chid.data.ragged import Ragged
from chid.data.sentences import sentence_dataset
from chid.decoding.calibration import fit_with_prior, log_loss
from chid.decoding.marginals import softmax
from chid.inference import compiling
from chid.inference.runner import Runner
from chid.scorers.cloze.borrowing import Borrowing
from chid.scorers.cloze.parts import fit_factors
from chid.scorers.cloze.vectors import Vectors
from chid.training.job_data import read_job_data
from chid.training.plan import make_plan
from chid.training.schedule import Schedule
from chid.training.settings import Recipe
from chid.training.stages import plan_stages

F = chid.paddle.nn.functional
UNSEEN = "一心一意"  # in the dictionary and the text alone


def filled_passages(path):
    dataset = chid.read_dataset(path)
    answers = (dataset.blanks.candidates_of(n)[a] for n, a in enumerate(dataset.answers))
    return ["".join(next(answers) if c == "\0" else c for c in text) for text in dataset.passages]


@pytest.fixture(scope="module")
def outside(data, tmp_path_factory):
    """A dictionary, and text with three uses of each idiom and all of dev's passages."""
    folder, chance = tmp_path_factory.mktemp("outside"), random.Random(0)
    idioms = [*chid.read_dataset(data / "train.json").blanks.idioms, UNSEEN]
    letters = [token for token in vocabulary() if "一" <= token <= "龥"]

    def words():
        return "".join(chance.choices(letters, k=15))

    lines = [f"{words()}，{idiom}，{words()}。" for idiom in idioms * 3]
    (folder / "text.txt").write_text("\n".join(lines + filled_passages(data / "dev.json")), "utf-8")
    meanings = {idiom: words() * chance.randint(1, 9) for idiom in idioms[5:]}
    meanings["很" * 40] = "太长了"
    return {"text": folder / "text.txt", "meanings": write_json(folder / "d.json", meanings)}


@pytest.fixture(scope="module")
def informed(train, outside):
    return partial(train, scorer="both", text_blanks=20, dropout=0, **outside)


@pytest.fixture(scope="module")
def run(informed, tmp_path_factory):
    return informed(out=tmp_path_factory.mktemp("runs") / "informed").folder


def table_of(vectors):
    return sum(vectors.parts())


def stages_of(backbone, **settings):
    plan = make_plan({"model": backbone, "device": "cpu", **settings})
    return plan_stages(plan, read_job_data(plan))


def test_the_model_keeps_what_it_was_given(run, outside, data, cli):
    info = read_json(run / "cloze" / "chid.json")
    assert dict(zip(info["inventory"], info["uses"], strict=True))[UNSEEN] == 3
    assert "很" * 40 not in info["inventory"]
    signature = read_json(run / "report.json")["signature"]
    assert signature["text"] == signature["meanings"] == "yes + yes"
    assert "trained on the passages" not in (run / "report.html").read_text()
    meaning = read_json(outside["meanings"])[UNSEEN]
    assert f"{UNSEEN}  {meaning}" in cli("fill", "他____。", "--model", run, "--top", 999)[1]


def test_saved_and_exported_models_score_as_the_run_did(run, data):
    expected = chid.read_scores(run / "cloze" / "dev_scores.jsonl").table.values
    chid.export(run / "cloze", "export")
    for model in (run / "cloze", "export"):
        scores = chid.Predictor(model).score(data / "dev.json")
        assert scores.table.values == pytest.approx(expected, abs=1e-3)
        assert scores.signature["text"] is scores.signature["meanings"] is True
    ours, theirs = (dict(chid.Predictor(m).fill("他____。")) for m in (run / "cloze", "export"))
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_a_model_that_has_lost_its_vectors_is_refused(run):
    path = shutil.copytree(run / "cloze", "copy") + "/model.safetensors"
    arrays, notes = read_arrays(chid.files.as_path(path))
    del arrays["chid.inventory_vectors"]
    write_arrays(chid.files.as_path(path), arrays, notes)
    with pytest.raises(chid.ChidError, match="is damaged"):
        chid.Predictor("copy")


def test_text_that_overlaps_dev_is_dropped(backbone, data, outside, capsys):
    stage, second = stages_of(backbone, data=data, **outside)
    assert "dropped 40 that overlap a dev or test passage" in capsys.readouterr().err
    assert (stage.recipe.text_blanks, len(stage.windows.features)) == (0, 60 + 91 * 3)
    assert (second.recipe.text_blanks, len(second.windows.features)) == (0, 60)


@pytest.fixture(scope="module")
def learnable(tmp_path_factory):
    """Settings under which train and dev share their idioms, and the uses tell them apart."""
    folder = tmp_path_factory.mktemp("planted")
    data, model = planted.write_data(folder / "data"), planted.write_backbone(folder / "backbone")
    return {"data": data, "model": model, "device": "cpu", "cache": folder / "cache"}


@pytest.mark.parametrize("borrowing", [0, 16, 500])
def test_a_group_is_left_out_exactly_and_so_are_its_copies(learnable, tmp_path, borrowing):
    copies = tmp_path / "copies.txt"
    copies.write_text("\n".join(filled_passages(learnable["data"] / "train.json")), "utf-8")
    stage, _ = stages_of(learnable["model"], **learnable, text=copies, borrowing=borrowing)
    evidence, random = stage.evidence, np.random.default_rng(0)
    assert (len(evidence.use_of), len(evidence.uses)) == (160, 80)
    sizes = 80, len(evidence.idioms), len(evidence.defined), len(evidence.defined)
    states = [random.normal(size=(size, 8)).astype(np.float16) for size in sizes]
    whole, cells = Vectors(evidence, states), evidence.cells(np.arange(160))
    left_out = table_of(whole)[cells.idioms] + whole.shifts(cells)
    for group in np.unique(evidence.groups):
        gone = np.isin(np.arange(80), evidence.use_of[evidence.groups == group])
        directions = states[0] - whole._centre
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        is_use = evidence.true_idioms[evidence.uses] == np.arange(len(evidence.idioms))[:, None]
        sums, counts = (is_use & ~gone) @ directions, (is_use & ~gone).sum(1)
        expected = borrowing and Borrowing(whole._borrowing._traits, sums, counts).expected()
        table = whole._of_uses(sums, counts, expected if borrowing else None)
        own = cells.groups == group
        table += sum(whole.parts()[1:])  # the definitions' part
        assert left_out[own] == pytest.approx(table[cells.idioms[own]], abs=2e-4)


def test_no_candidate_of_a_training_blank_depends_on_its_groups_answers(learnable):
    records = read_lines(learnable["data"] / "train.json")

    def met(answers):
        records[0]["answers"]["candidate_id"] = answers
        train = write_lines(Path("train.json"), records)
        evidence = stages_of(learnable["model"], **learnable, train=train)[0].evidence
        states = np.random.default_rng(0).normal(size=(80, 8)).astype(np.float16)
        defined = states[: len(evidence.defined)]
        vectors = Vectors(evidence, [states[evidence.uses], states[:24], defined, -defined])
        cells = evidence.cells(np.arange(5))
        return table_of(vectors)[cells.idioms], table_of(vectors)[cells.idioms] + vectors.shifts(
            cells
        )

    (whole, left_out), (whole_after, left_out_after) = met([0, 1, 2, 3, 4]), met([4, 3, 9, 1, 0])
    assert np.abs(whole - whole_after).max(1).min() > 1e-3  # the rivals' move too
    assert left_out == pytest.approx(left_out_after, abs=1e-5)


@given(st.integers(0, 99), st.integers(2, 30), st.integers(1, 12))
def test_what_an_idiom_borrows_owes_nothing_to_its_own_uses(seed, idioms, size):
    random = np.random.default_rng(seed)
    traits, counts = random.normal(size=(idioms, size)), random.integers(0, 4, idioms)
    sums = random.normal(size=(idioms, 3)) * counts[:, None]
    changed = sums.copy()
    changed[0] += counts[0]
    before, after = (Borrowing(traits, one, counts).expected() for one in (sums, changed))
    assert after[0] == pytest.approx(before[0], abs=1e-6)
    assert np.array_equal(before, after) == (not counts[0])


def test_an_idiom_with_no_use_borrows_from_those_like_it(backbone, data):
    evidence = stages_of(backbone, data=data)[0].evidence
    kinds = np.eye(8, dtype=np.float32)[np.arange(len(evidence.idioms)) % 4]
    states = [kinds[evidence.true_idioms[evidence.uses]] @ np.eye(8)[::-1], kinds]
    unused = evidence.counts == 0
    borrowed = table_of(Vectors(evidence, states))[unused]
    assert borrowed.argmax(1).tolist() == (7 - kinds[unused].argmax(1)).tolist()
    assert len(borrowed) == 30
    assert not table_of(Vectors(replace(evidence, borrowing=0), states))[unused].any()


def test_going_on_with_less_data_keeps_what_was_borrowed(train, runs, data, tmp_path):
    few = write_lines(tmp_path / "few.json", read_lines(data / "train.json")[:2])
    shutil.copy(data / "train_answer.json", tmp_path / "few_answer.json")
    still = {"scorer": "cloze", "max_steps": 1, "learning_rate": 1e-12}
    earlier = runs["cloze"].folder
    later = train(model=earlier, data=None, train=few, dev=data / "dev.json", **still).folder
    info = read_json(earlier / "best" / "chid.json")
    unused = [idiom for idiom, n in zip(info["inventory"], info["uses"], strict=True) if not n]
    old, new = (dict(chid.Predictor(run).fill("他____。", unused[:20])) for run in (earlier, later))
    assert sorted(new, key=new.get) == sorted(old, key=old.get)


def test_training_and_soft_targets_score_as_if_the_group_were_new(learnable, monkeypatch):
    seen, made = [], []

    def recorded(logits, answers):
        seen.append(logits.numpy())
        return F.cross_entropy(logits, answers)

    shifts = Vectors.shifts
    monkeypatch.setattr(Vectors, "shifts", lambda self, c: made.append(self) or shifts(self, c))
    still = {"max_steps": 1, "batch_size": 80, "learning_rate": 1e-12, "soft_targets": 0.5}
    run = chid.train(**learnable, **still, loss=recorded).folder
    predictor, records = chid.Predictor(run / "cloze"), read_lines(learnable["data"] / "train.json")
    stored, evidence = predictor._members[0].runner.idiom_vectors, made[0].evidence
    weight = read_arrays(run / "cloze" / "model.safetensors")[0]["chid.vector_weights"][0]
    whole, alone = predictor.score(records).table.values, []
    for nth, record in enumerate(records):
        cells = evidence.cells(np.array([5 * nth]))
        with monkeypatch.context() as patch:
            for idiom, shift in zip(cells.idioms, weight * shifts(made[0], cells), strict=True):
                patch.setitem(
                    stored, evidence.idioms[idiom], stored[evidence.idioms[idiom]] + shift
                )
            alone += predictor.score([record]).table.values.tolist()
    assert np.abs(whole - alone).max() > 0.1
    assert np.load(run / "soft_targets.npy")[0] == pytest.approx(alone, abs=1e-3)
    temperature = read_notes(run / "cloze" / "model.safetensors")["temperature"]
    trained = [logits for logits in seen if logits.shape[1] == 10][-1].ravel()
    assert np.sort(trained) == pytest.approx(np.sort(alone) * temperature, abs=1e-3)


def test_with_nothing_new_going_on_starts_from_the_stored_scores(learnable):
    cloze = learnable | {"scorer": "cloze"}
    first = chid.train(**cloze, epochs=2, learning_rate=1e-3).folder
    second = chid.train(**cloze | {"model": first}, max_steps=1, learning_rate=1e-12).folder
    before, after = (chid.read_scores(run / "dev_scores.jsonl") for run in (first, second))
    assert after.table.values == pytest.approx(before.table.values, abs=1e-4)


def test_a_model_that_gains_vectors_makes_room_for_them_as_a_new_one_does(learnable):
    still = learnable | {"scorer": "cloze", "max_steps": 1, "learning_rate": 1e-12}
    still["fitting_blanks"] = 0
    bare = chid.train(**still, uses=0, meanings="none").folder
    weights = [
        read_arrays(run / "best" / "model.safetensors")[0]["chid.part_weights"].tolist()
        for run in (bare, chid.train(**still | {"model": bare}).folder, chid.train(**still).folder)
    ]
    assert weights[0] != weights[1] == weights[2]


def test_vectors_follow_their_idioms_when_going_on_with_other_data(learnable):
    cloze = learnable | {"scorer": "cloze", "meanings": "none"}
    first = chid.train(**cloze, learning_rate=1e-3).folder
    few = write_lines(Path("few.json"), planted.groups(1, seed=7))
    second = chid.train(**cloze | {"model": first}, train=few, learning_rate=1e-12).folder
    infos = [read_json(run / "best" / "chid.json") for run in (first, second)]
    assert infos[0]["inventory"] != infos[1]["inventory"]
    old, new = (chid.Predictor(run)._members[0].runner.idiom_vectors for run in (first, second))
    well_known = [
        idiom for idiom, n in zip(infos[0]["inventory"], infos[0]["uses"], strict=True) if n > 1
    ]
    assert len(well_known) > 15
    for idiom in well_known:
        assert new[idiom] == pytest.approx(old[idiom], abs=1e-4)


def test_the_saved_vectors_are_each_idioms_own_reading_plus_its_added_one(learnable):
    run = chid.train(**learnable, scorer="cloze", learning_rate=1e-3).folder
    arrays = read_arrays(run / "best" / "model.safetensors")[0]
    runner = chid.Predictor(run)._members[0].runner
    alone = np.stack(list(replace(runner, idiom_vectors={}).inventory_vectors().values()))
    added = arrays["chid.known_vectors"] + arrays["chid.learned_vectors"]
    assert np.abs(arrays["chid.learned_vectors"]).max() > 1e-3
    assert arrays["chid.inventory_vectors"] == pytest.approx(alone + added, abs=1e-4)


def test_an_idiom_takes_its_first_uses_up_to_the_limit(learnable):
    evidence = stages_of(learnable["model"], **learnable, uses=2)[0].evidence
    firsts = [np.flatnonzero(evidence.true_idioms == idiom)[:2] for idiom in range(24)]
    assert evidence.uses.tolist() == np.concatenate(firsts).tolist()


def test_uses_that_are_summed_in_parts_give_the_same_vectors(learnable, monkeypatch):
    evidence = stages_of(learnable["model"], **learnable, meanings="none")[0].evidence
    states = np.random.default_rng(0).normal(size=(80, 8)).astype(np.float16)
    whole = table_of(Vectors(evidence, [states, states[:24]]))
    monkeypatch.setattr("chid.scorers.cloze.vectors._USES_AT_ONCE", 7)
    assert table_of(Vectors(evidence, [states, states[:24]])) == pytest.approx(whole, abs=1e-4)


def test_a_long_list_is_ranked_with_its_own_temperature_and_prior(learnable):
    predictor = chid.Predictor(chid.train(**learnable, scorer="cloze").folder)
    runner, text = predictor._members[0].runner, "他做事____。"
    fitted = replace(runner.calibration, open_temperature=3.0, frequency_weight=0.7)
    runner.calibration, idioms = fitted, runner.info.inventory
    logits = predictor.score(sentence_dataset([text], idioms)).table.values * fitted.temperature
    expected = softmax(logits / 3 + 0.7 * np.log1p(runner.info.use_counts))
    chances = dict(predictor.fill(text))
    assert [chances[idiom] for idiom in idioms] == pytest.approx(expected, abs=1e-6)


def test_the_parts_factors_are_found_and_few_blanks_leave_them_near_one():
    random, true = np.random.default_rng(0), np.array([0.3, 1.0, 1.6])
    parts = random.normal(size=(3, 50_000))
    offered = Ragged(np.zeros(50_000), np.full(5_000, 10))
    answers = (true @ parts + random.gumbel(size=50_000)).reshape(-1, 10).argmax(1)
    assert fit_factors(parts, offered, answers) == pytest.approx(true, abs=0.07)
    few = fit_factors(parts[:, :20], offered.take(np.arange(2)), answers[:2])
    assert few == pytest.approx([1, 1, 1], abs=0.4)


def test_fitting_the_parts_helps_a_backbone_that_they_were_not_chosen_for(learnable):
    still = learnable | {"scorer": "cloze", "max_steps": 1, "learning_rate": 1e-12}
    fixed, fitted = (
        read_lines(chid.train(**still, fitting_blanks=count).folder / "metrics.jsonl")[-1]
        for count in (0, 80)
    )
    assert fitted["dev_loss"] < fixed["dev_loss"] - 0.2


def test_the_penalty_keeps_the_map_and_the_learned_vectors_small(learnable):
    def sizes(penalty):
        long = {"scorer": "cloze", "epochs": 3, "batch_size": 8, "learning_rate": 1e-3}
        run = chid.train(**learnable, **long, head_penalty=penalty)
        arrays = read_arrays(run.folder / "checkpoint.safetensors")[0]
        return [np.linalg.norm(arrays[f"chid.{n}"]) for n in ("meaning_map", "learned_vectors")]

    assert np.all(np.less(sizes(1000), np.divide(sizes(0), 3)))


def test_the_penalty_is_no_part_of_the_logged_losses(learnable):
    def second_step(penalty):
        short = {"scorer": "cloze", "max_steps": 2, "learning_rate": 1e-2, "warmup": 0}
        run = chid.train(**learnable, **short, head_penalty=penalty)
        return [row for row in read_lines(run.folder / "metrics.jsonl") if "loss" in row][1]

    # Its gradient is zero at the start, so the first step ends at the same weights.
    assert second_step(1000) == second_step(0)


def test_a_run_says_how_many_of_its_idioms_have_a_definition(learnable, capsys):
    stages_of(learnable["model"], **learnable)
    assert "gives a definition for 20 of the data's 24 idioms" in capsys.readouterr().err


def test_a_short_trial_reads_few_uses_and_not_all_of_dev_first(learnable, monkeypatch):
    monkeypatch.setattr("chid.training.stages._QUICK_BLANKS", 30)
    whole, trial = (
        stages_of(learnable["model"], **learnable, **length)[0] for length in ({}, {"max_steps": 1})
    )
    assert (len(whole.evidence.uses), whole.schedule.own_evaluations()) == (80, {0, 4})
    assert (trial.evidence.counts.max(), trial.schedule.own_evaluations()) == (2, {1})


def test_the_vectors_that_train_are_those_that_predict(train, data, outside):
    seen = []

    def recorded(logits, answers):
        seen.append(float(F.cross_entropy(logits, answers)))
        return F.cross_entropy(logits, answers)

    run = train(
        scorer="cloze", uses=0, meanings=outside["meanings"], loss=recorded,
        max_steps=1, batch_size=60, dropout=0, learning_rate=1e-12,
    )  # fmt: skip
    scores = chid.Predictor(run.folder).score(data / "train.json")
    logits = scores.table.with_values(scores.table.values * scores.signature["temperature"])
    assert seen[-1] == pytest.approx(
        log_loss(logits, chid.read_dataset(data / "train.json").answers), abs=1e-5
    )


@pytest.mark.parametrize(("step", "stage"), [(2, "cloze"), (6, "cloze"), (2, "choice")])
def test_resume_is_exact(informed, run, stop_at, step, stage):
    stop_at(lambda: informed(out="run"), step, stage=stage)
    assert_same_run(chid.train(resume=True, out="run", device="cpu").folder, run)


def test_other_text_or_meanings_do_not_resume(informed, stop_at, tmp_path):
    stop_at(lambda: informed(out="run"), 1)
    with pytest.raises(chid.ChidError, match="the dictionary has changed"):
        chid.train(resume=True, out="run", meanings="none")
    with pytest.raises(chid.ChidError, match="what is taken from the text has changed"):
        chid.train(resume=True, out="run", text_uses=1)


def test_two_ranks_learn_as_one(run, tmp_path):
    assert launch("--config", run / "settings.toml", "--out", "ranks").wait(240) == 0
    assert_close_runs(tmp_path / "ranks", run)


def test_each_row_is_read_once_and_a_damaged_cache_rebuilds(
    informed, backbone, tmp_path, monkeypatch
):
    read, read_states = [], Runner._read_states

    def counted(runner, rows, part):
        read.append(len(part) if runner.cache else 0)
        return read_states(runner, rows, part)

    monkeypatch.setattr("chid.inference.runner._ROWS_AN_ENTRY", 100)
    monkeypatch.setattr(Runner, "_read_states", counted)

    def rows_read(**settings):
        read.clear()
        run = informed(scorer="cloze", max_steps=1, cache="cache", **settings)
        return sum(read), chid.read_scores(run.folder / "dev_scores.jsonl").table.values

    assert rows_read(text=[], meanings="none")[0] == 60 + 90  # uses and idioms
    count, expected = rows_read()
    assert count > 200
    assert rows_read(seed=1)[0] == 0
    damaged = max(tmp_path.glob("cache/states-*"), key=lambda path: path.stat().st_size)
    damaged.write_bytes(damaged.read_bytes().replace(b"f2", b"i2", 1))
    count, scores = rows_read()
    assert count == 100
    assert scores == pytest.approx(expected, abs=1e-3)
    other = Path(shutil.copytree(backbone, "other"))
    write_json(other / "config.json", read_json(other / "config.json") | {"hidden_act": "relu"})
    assert rows_read(model=other)[0] > 200


def test_going_on_from_a_model_keeps_what_it_knew(train, run):
    later = train(model=run / "cloze", scorer="cloze", max_steps=1, learning_rate=1e-12).folder
    before, after = (read_json(folder / "chid.json") for folder in (run / "cloze", later / "best"))
    assert (after["text"], after["meanings"]) == (True, before["meanings"])
    old, new = (
        read_arrays(folder / "model.safetensors")[0]["chid.inventory_vectors"][
            info["inventory"].index(UNSEEN)
        ]
        for folder, info in ((run / "cloze", before), (later / "best", after))
    )
    assert new == pytest.approx(old, abs=1e-4)


def test_the_dictionary_beside_the_data_is_used_by_default(backbone, data, outside, capsys):
    own = shutil.copytree(data, "own")
    shutil.copy(outside["meanings"], "own/idiomDict.json")
    assert (
        UNSEEN
        in stages_of(backbone, data=shutil.make_archive("z", "zip", own))[0].evidence.meanings
    )
    assert not stages_of(backbone, data=own, meanings="none")[0].evidence.meanings
    assert stages_of(backbone, data=own, scorer="choice")[0].evidence is None
    write_json(chid.files.as_path("own/idiomDict.json"), {})
    assert not stages_of(backbone, data=own)[0].evidence.meanings
    assert "Training without definitions" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--text", "nowhere"], "nowhere: no such file"),
        (["--text", "empty.txt"], "gave 0 blanks"),
        (["--meanings", "empty.txt"], "holds no meanings"),
        (["--meanings", "empty.txt", "--scorer", "choice"], "cannot learn from --meanings"),
    ],
)
def test_mistakes_are_named(cli, backbone, data, tmp_path, flags, message):
    (tmp_path / "empty.txt").write_text("没有成语。\n", "utf-8")
    code, _, error = cli("train", "--model", backbone, "--data", data, *flags)
    assert (code, message in error) == (2, True)


def test_choice_alone_trains_on_the_text_first(train, outside):
    run = train(text=outside["text"], text_blanks=100, max_steps=4).folder
    assert read_json(run / "run.json")["recipes"]["choice"]["text_steps"] == 2
    assert read_lines(run / "metrics.jsonl")[-1]["epoch"] == 2 / 8
    assert read_json(run / "report.json")["signature"]["text"] == "yes"


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 9), st.integers(1, 3))
def test_the_text_comes_first_and_then_each_labelled_blank_once_an_epoch(
    labelled, text, size, epochs
):
    lead_in = Schedule(Recipe(epochs=1, batch_size=size), 0, text)
    schedule = Schedule(Recipe(epochs=epochs, batch_size=size), 0, labelled, lead_in=lead_in)
    steps = range(1, schedule.steps + 1)
    order = np.concatenate([schedule.batch(step) for step in steps])
    assert sorted(order[:text]) == list(range(labelled, labelled + text))
    assert np.bincount(order[text:]).tolist() == [epochs] * labelled
    assert schedule.blanks_used().tolist() == list(range(labelled + text))
    assert len(schedule.own_evaluations()) == epochs + 1
    assert all(0 < schedule.learning_rate(step) <= 2e-5 for step in steps)


def test_a_whole_inventory_gets_its_own_temperature_and_prior():
    random = np.random.default_rng(0)
    logits, prior = random.normal(0, 4, (3_000, 50)), random.normal(size=50)
    answers = (logits / 2 + 0.7 * prior + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_with_prior(logits, prior, answers) == pytest.approx((2, 0.7), rel=0.08)


@pytest.mark.skipif(not has_bf16(), reason="this CPU has no bf16")
def test_long_jobs_leave_paddle_without_changing_the_training(train, runs, monkeypatch):
    monkeypatch.setattr(compiling, "LONG_JOB", 0)
    fast, plain = train(scorer="cloze", epochs=2).folder, runs["cloze"].folder
    assert read_json(fast / "report.json")["signature"]["precision"] == "bf16"
    ours, theirs = (read_arrays(run / "checkpoint.safetensors")[0] for run in (fast, plain))
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)
    losses = (
        [r.get("dev_loss", 0) for r in read_lines(f / "metrics.jsonl")] for f in (fast, plain)
    )
    assert next(losses) == pytest.approx(next(losses), abs=0.02)
