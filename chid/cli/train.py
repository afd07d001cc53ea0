"""train, keep the best model, report on dev, and predict each test file"""

from argparse import ArgumentParser
from typing import Any

import chid
from chid.choices import DEFAULT_MAX_LENGTH, DEFAULT_MODEL, SCORERS
from chid.cli import flags


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", metavar="DIR_OR_ZIP", help="default: data, or else the bundled sample")
    add("--train", action="append", metavar="FILE", help="instead of --data; may repeat")
    add("--dev", metavar="FILE", help="goes with --train")
    add("--scorer", choices=SCORERS, help="default: choice; cloze takes a tenth of the compute")
    add("--model", metavar="M", help=f"a hub name or a folder; default: {DEFAULT_MODEL}")
    add("--out", metavar="RUN", help="default: a new folder in output")
    add("--epochs", type=int, metavar="N", help="default: 3 for choice, 1 for cloze")
    add("--max-steps", type=int, metavar="N", help="train for N steps instead")
    add("--batch-size", type=int, metavar="N", help="blanks a step, over all cards; default: 24")
    add("--learning-rate", type=float, metavar="X", help="default: 2e-5 for choice, 5e-5 for cloze")
    add("--max-length", type=int, metavar="N", help=f"in tokens; default: {DEFAULT_MAX_LENGTH}")
    add("--eval-every", type=int, metavar="N", help="also evaluate every N steps")
    add("--seed", type=int, metavar="N", help="default: 42")
    add("--config", metavar="FILE", help="settings in TOML, these and more; flags win over it")
    add("--resume", action="store_true", help="continue --out, or the latest unfinished run")
    flags.add_device(parser)
    flags.add_cache(parser)


def run(**options: Any) -> None:
    if result := chid.train(**options):
        print(result)
