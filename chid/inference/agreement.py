"""Checking a lower precision against fp32, on this CPU and on the user's own blanks."""

import numpy as np

from chid.console import note
from chid.data.folders import SAMPLE
from chid.data.ragged import Array
from chid.data.reader import read_questions
from chid.decoding.marginals import softmax
from chid.errors import ChidError
from chid.features.features import Features, build_features
from chid.inference.scoring import Runner

MAX_SHIFT = 0.15  # of probability, moved between a blank's candidates, on average
_FEWEST_BLANKS, _MOST_BLANKS, _SHARE = 24, 200, 0.01


def check_agreement(fast: Runner, exact: Runner, features: Features) -> None:
    origin = "of these"
    if len(features) < _FEWEST_BLANKS:  # too few to judge by
        features = build_features(read_questions(SAMPLE / "dev.json"), fast.tokenizer)
        origin = "bundled"
    count = int(np.clip(_SHARE * len(features), _FEWEST_BLANKS, _MOST_BLANKS))
    probe = features.take(np.linspace(0, len(features) - 1, count).astype(int))
    ours, theirs = _probabilities(fast, probe), _probabilities(exact, probe)
    same = np.mean(ours.argmax(1) == theirs.argmax(1))
    shift = np.abs(ours - theirs).sum(1).mean() / 2
    figures = (
        f"on {count} {origin} blanks it agrees with fp32 on {same:.1%} of best candidates, "
        f"and moves {shift:.1%} of the probability"
    )
    if shift > MAX_SHIFT:
        raise ChidError(
            f"{fast.precision} harms {fast.name}: {figures}, over the limit of {MAX_SHIFT:.0%}. "
            "Use --precision fp32"
        )
    note(f"{fast.precision}: {figures}.")


def _probabilities(runner: Runner, features: Features) -> Array:
    return softmax(runner.score(features, "").table.padded(-np.inf))
