"""How often `chid fill` finds a blank's answer among all the idioms of a list.

.venv/bin/python benchmarks/filling.py DATA IDIOMS [MODEL]
"""

import sys

import numpy as np

import chid
from chid.choices import DEFAULT_MODEL
from chid.evaluation.metrics import calibration

CHARACTERS_A_SIDE = 45


def sentence(dataset, row):
    before, after = (side.replace("_", "") for side in dataset.around(row))
    return f"{before[-CHARACTERS_A_SIDE:]}____{after[:CHARACTERS_A_SIDE]}"


def main(data, idioms, model=DEFAULT_MODEL):
    dataset = chid.read_dataset(data)
    rows = range(len(dataset))
    rankings = chid.fill([sentence(dataset, row) for row in rows], idioms=idioms, model=model)
    answers = [dataset.blanks.candidates_of(row)[dataset.answers[row]] for row in rows]
    hits = np.array(
        [[idiom == true for idiom, _ in ten] for ten, true in zip(rankings, answers, strict=True)]
    )
    confidence = np.array([ten[0][1] for ten in rankings])
    error = calibration(confidence, hits[:, 0])["calibration_error"]
    print(
        f"the answer is first: {hits[:, 0].mean():.1%}; in the best ten: {hits.any(1).mean():.1%}"
    )
    print(f"mean percentage of the first: {confidence.mean():.1%}")
    print(f"calibration error: {100 * error:.1f} points")


if __name__ == "__main__":
    main(*sys.argv[1:])
