"""explain a set of scores in one HTML page"""

from argparse import ArgumentParser
from typing import Any

import chid
from chid.cli import flags


def add_flags(parser: ArgumentParser) -> None:
    flags.add_input(parser)
    add = parser.add_argument
    add("scores", metavar="SCORES", help="from chid predict --scores, or a run's dev_scores.jsonl")
    add("--out", metavar="FILE.html", required=True, help="FILE.json gets the same figures")
    add("--run", metavar="RUN", help="adds training curves, settings and accuracy by frequency")
    flags.add_decoder(parser)


def run(**options: Any) -> None:
    print(chid.report(**options))
