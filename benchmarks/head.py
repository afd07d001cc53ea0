"""Whether cloze's map and learned vectors survive the large recipe's number of steps.

It mines the text, holds a tenth of its lines out, and trains on frozen states, which are read once.
It leaves two runs for paired.py: the model before training, and the one of the last step.
"""

import argparse
import json
import time
from math import ceil
from pathlib import Path

import numpy as np

import chid
from chid.data.folders import CLUE_COUNTS
from chid.data.idioms import read_idioms
from chid.scorers import both
from chid.scorers.cloze.network import Cloze

LARGE = both.stage_defaults("cloze", CLUE_COUNTS["train"][1])
STEPS = LARGE["epochs"] * ceil(CLUE_COUNTS["train"][1] / LARGE["batch_size"])


def mine(text, idioms, folder):
    lines = [line for path in sorted(text.glob("*.txt")) for line in path.open(encoding="utf-8")]
    (folder / "idioms.txt").write_text("\n".join(idioms), "utf-8")
    is_held = np.random.default_rng(0).random(len(lines)) < 0.1
    for name, rows, apart in (("dev", is_held, []), ("train", ~is_held, [folder / "dev.json"])):
        (part := folder / f"{name}-lines.txt").write_text("".join(np.array(lines)[rows]), "utf-8")
        print(chid.mine(part, folder / f"{name}.json", folder / "idioms.txt", test=apart))


def freeze_the_encoder(states):
    """`states` gains each row that is read, and serves it from then on."""
    read = Cloze.read

    def remembered(network, input_ids, positions):
        rows = zip(input_ids.numpy(), positions.numpy(), strict=True)
        keys = [str([*at.tolist(), *np.trim_zeros(ids, "b").tolist()]) for ids, at in rows]
        if new := {key: nth for nth, key in enumerate(keys) if key not in states}:
            inputs = (part[list(new.values())] for part in (input_ids, positions))
            predictions, means = (part.numpy() for part in read(network, *inputs))
            states.update(zip(new, np.concatenate([predictions, means[:, None]], 1), strict=True))
        known = np.stack([states[key] for key in keys])
        return chid.paddle.to_tensor(known[:, :-1]), chid.paddle.to_tensor(known[:, -1])

    Cloze.read = remembered


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("text", type=Path, help="a folder of .txt files")
    add("idioms", help="a list of idioms")
    add("folder", type=Path, help="keeps the mined blanks and their states for the next time")
    add("settings", nargs="*", metavar="SETTING=VALUE", help="changes to the recipe")
    add("--only", type=int, help="so many idioms; the batch shrinks in step")
    add("--test", default=[], help="labelled data for both runs to predict")
    return parser.parse_intermixed_args()


def main():
    options = parse_options()
    folder, inventory = options.folder, read_idioms(options.idioms)
    chosen = np.random.default_rng(0).permutation(inventory)[: options.only]
    saved, states = folder / "states.npz", {}
    if saved.exists():
        with np.load(saved) as arrays:
            states.update(zip(arrays["keys"].tolist(), arrays["states"], strict=True))
    else:
        folder.mkdir(parents=True, exist_ok=True)
        mine(options.text, chosen.tolist(), folder)
    freeze_the_encoder(states)
    recipe = {
        "scorer": "cloze",
        "max_length": 32,
        "freeze_layers": 1.0,
        "uses": 100,
        "batch_size": round(LARGE["batch_size"] * len(chosen) / len(inventory)),
        **{key: value for key, value in LARGE.items() if key.endswith(("_rate", "_penalty"))},
        **{key: json.loads(value) for key, value in (one.split("=") for one in options.settings)},
    }
    places = {"data": folder, "test": options.test, "cache": folder / "cache", "device": "cpu"}
    machine = {"precision": "fp32", "micro_batch_size": LARGE["batch_size"]}
    keep_the_last = {"metrics": {"order": lambda *_: time.time()}, "best_by": "order"}
    for length in ({"max_steps": 1, "learning_rate": 1e-12}, {"max_steps": STEPS}):
        run = chid.train(**places, **machine, **keep_the_last, **recipe | length)
        if not saved.exists():
            np.savez(saved, keys=list(states), states=np.stack(list(states.values())))
        rows = map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines())
        for row in (row for row in rows if "dev_loss" in row):
            print(f"step {row['step']}: log-loss {row['dev_loss']:.4f}, {row['dev_accuracy']:.1%}")
        print(run.folder, flush=True)


if __name__ == "__main__":
    main()
