"""One stage: its model is loaded once, trained, and left with its scores in the run's folder."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from chid.backbones.device import advice_on_failure
from chid.cache import RowCache, key_of
from chid.console import note
from chid.data.ragged import Array, Ragged
from chid.data.sentences import reference_dataset
from chid.errors import ChidError
from chid.features.features import build_features
from chid.features.windows import Windows
from chid.files import atomic
from chid.inference.runner import Runner, row_keys
from chid.runs.folder import RunFolder, scores_in
from chid.scorers.cloze.network import Cloze
from chid.scorers.cloze.vectors import Vectors
from chid.scorers.model import Model, TrainingStart, load_model
from chid.scorers.model_info import read_table
from chid.scorers.scorer import Rows
from chid.training import trial
from chid.training.batches import Batches
from chid.training.checkpoint import checkpoint_step, load_checkpoint
from chid.training.job import Job
from chid.training.job_data import Split
from chid.training.learner import Learner
from chid.training.loop import run_loop
from chid.training.stages import Stage, saved_calibration
from chid.training.validation import judge

Announce = Callable[[Learner, int, int], None]  # given the steps done and the tokens to read first

_FEWEST_FOR_A_PRIOR = 128
_BLANKS_AT_ONCE = 2_000


def train_stage(job: Job, stage: Stage, run: RunFolder, announce: Announce) -> None:
    """Does whatever the folder still lacks, so it also resumes."""
    model = vectors = None
    if not job.ranks.from_first(stage.is_trained(run)):
        learner = build_learner(job, stage, run)
        job, model = replace(job, device=learner.device), learner.model
        done = _steps_done(job, stage, run)
        announce(learner, done, _unread_tokens(job, stage, run, model))
        vectors = _vectors(job, stage, run, model)
        if done:
            load_checkpoint(run.checkpoint, learner)
            note(f"Continuing {run.folder} after step {done:,} of {stage.name}.")
        else:
            _start(job, stage, model, vectors)
        if vectors:
            learner.batches = replace(learner.batches, shifts=_cloze(model).shifts(vectors))
        run_loop(
            learner, partial(judge, job, stage, model, run), run, done, job.settings.save_minutes
        )
        job.ranks.wait()
        if (step := saved_calibration(stage.model_in(run)).step) < stage.schedule.last_step:
            note(f"Keeping the model of step {step:,}, which did best on all of dev.")
        del learner  # and its optimizer, which makes room for scoring

    unscored = job.ranks.from_first(
        [n for n, s in enumerate(stage.scored) if _lacks(stage, run, s)]
    )
    teaches = job.ranks.from_first(stage.owes_soft_targets(run))
    if not (unscored or teaches):
        return
    if teaches and not model:  # it was stopped between its last step and here
        vectors = _vectors(job, stage, run, _starting_model(job, stage, run))
    best = model.restored(stage.model_in(run)) if model else load_model(stage.saved_in(run))
    splits = [stage.scored[nth] for nth in unscored]
    tokens = sum(stage.scoring_tokens(split.features) for split in splits)
    runner = job.runner(best, run, tokens + teaches * stage.teaching_tokens())
    for split in splits:
        note(f"Predicting {split.dataset.path.name} with {stage.name}.")
        scores = runner.score(split.features, split.dataset.digest)
        if job.ranks.is_first:
            scores.write(_scores_file(stage, run, split))
    if teaches:
        _write_soft_targets(stage, run, best, runner, vectors)


def build_learner(job: Job, stage: Stage, run: RunFolder) -> Learner:
    """At the stage's starting model. A card is first checked against the CPU."""
    with advice_on_failure(job.device):
        model = _starting_model(job, stage, run)
        # Reading the uses can take long, so the check and the timing come first, with stand-ins.
        wave = np.cos(np.arange(model.hidden_size, dtype=np.float32)) / 10
        batches = Batches(
            stage, job.ranks, _soft_targets(stage, run), lambda c: np.tile(wave, (len(c.idioms), 1))
        )
        device = trial.checked_device(model, batches, job.device)
        return Learner(model, batches, device, job.loss, job.settings.micro_batch_size)


def _starting_model(job: Job, stage: Stage, run: RunFolder) -> Model:
    pretrained = None if stage.source else job.backbone
    start = TrainingStart(stage.info, stage.recipe.dropout, job.settings.seed, pretrained)
    return load_model(stage.starts_from(run), start)


def _steps_done(job: Job, stage: Stage, run: RunFolder) -> int:
    done, model = checkpoint_step(run.checkpoint, stage), stage.model_in(run)
    if job.ranks.total(np.array([done > 0]))[0] not in (0, job.ranks.size):
        raise ChidError(f"{run.folder}: every machine must see this folder at the same path")
    if not done and model.exists() and saved_calibration(model).step:
        raise ChidError(f"{run.folder}: cannot be resumed without {run.checkpoint.name}")
    return done


def _start(job: Job, stage: Stage, model: Model, vectors: Vectors | None) -> None:
    """A new model takes its prior from the training blanks, unless they are very few."""
    if model.is_new:
        features = stage.windows.features
        if len(features) < _FEWEST_FOR_A_PRIOR:
            features = build_features(reference_dataset(), job.data.tokenizer)
        else:
            features = features.take(np.arange(max(len(job.data.train), _FEWEST_FOR_A_PRIOR)))
        model.network.start(replace(stage.windows, features=features))
        if vectors and stage.recipe.fitting_blanks:
            _cloze(model).fit_parts(vectors, stage.recipe.fitting_blanks)
    if vectors:
        _cloze(model).set_vectors(vectors)


def _cloze(model: Model) -> Cloze:
    """Only its stage has vectors."""
    assert isinstance(model.network, Cloze)
    return model.network


def _study(
    job: Job, stage: Stage, run: RunFolder, model: Model
) -> tuple[list[Rows], RowCache | None]:
    """The rows that the idioms' vectors are made from, and where their states are kept."""
    if not (stage.evidence and stage.scorer.study):
        return [], None
    wanted = stage.scorer.study.rows(stage.evidence, model.hidden_size)
    precision = job.precision(model.network, sum(rows.lengths.sum() for rows in wanted))
    key = key_of(stage.starts_from(run).digest, precision)
    return wanted, RowCache(job.settings.cache, f"states-{key}")


def _unread_tokens(job: Job, stage: Stage, run: RunFolder, model: Model) -> int:
    wanted, cache = _study(job, stage, run, model)
    if not cache:
        return 0
    lengths = np.concatenate([rows.lengths for rows in wanted])
    for places, _ in cache.find(np.concatenate([row_keys(r, model.tokenizer) for r in wanted])):
        lengths[places] = 0
    return int(lengths.sum())


def _vectors(job: Job, stage: Stage, run: RunFolder, model: Model) -> Vectors | None:
    """`model` must be the starting one, so that a resumed run finds the same."""
    wanted, cache = _study(job, stage, run, model)
    if not (stage.evidence and stage.scorer.study):
        return None
    tokens = _unread_tokens(job, stage, run, model) and sum(rows.lengths.sum() for rows in wanted)
    runner = replace(job.runner(model, run, tokens), cache=cache)
    states = [runner.states(rows, np.float16) for rows in wanted]
    return stage.scorer.study.vectors(stage.evidence, states)


def _scores_file(stage: Stage, run: RunFolder, split: Split) -> Path:
    return scores_in(stage.scores_folder(run), split.name)


def _lacks(stage: Stage, run: RunFolder, split: Split) -> bool:
    if not (path := _scores_file(stage, run, split)).exists():
        return True
    with path.open(encoding="utf-8", errors="replace") as file:
        return split.dataset.digest not in file.readline()


def _write_soft_targets(
    stage: Stage, run: RunFolder, model: Model, runner: Runner, vectors: Vectors | None
) -> None:
    """Scores for the blanks that the next stage trains on, each as if its group were new."""
    assert stage.pupil
    note(f"Reading the training blanks with {stage.name}, for {stage.pupil.name} to learn from.")
    features, used = stage.pupil.windows.features, stage.pupil.schedule.blanks_used()
    values = np.zeros(len(features.blanks.candidates.values), np.float32)
    for part in np.array_split(used, len(used) // _BLANKS_AT_ONCE + 1):
        windows: Windows = replace(stage.windows, features=features.take(part))
        logits: Array = (
            vectors.logits_left_out(runner, part, _cloze(model).shifts(vectors))
            if vectors and len(vectors.evidence.uses)
            else stage.scorer.logits(runner, windows)
        )
        values[features.blanks.candidates.index(part)] = logits / runner.calibration.temperature
    if runner.ranks.is_first:
        with atomic(run.soft_targets) as scratch, scratch.open("wb") as file:
            np.save(file, values[None])
    runner.ranks.wait()


def _soft_targets(stage: Stage, run: RunFolder) -> Ragged | None:
    if not (stage.before and stage.recipe.soft_targets):
        return None
    candidates = stage.windows.features.blanks.candidates
    return candidates.with_values(read_table(run.soft_targets, np.float32)[0])
