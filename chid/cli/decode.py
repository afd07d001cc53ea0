"""turn saved scores, from any model, into predictions"""

from argparse import ArgumentParser
from typing import Any

import chid
from chid.cli import flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("scores", nargs="+", metavar="SCORES", help="several are an ensemble")
    flags.add_predictions_out(parser)
    flags.add_decoder(parser)


def run(**options: Any) -> None:
    print(f"Wrote {len(chid.decode(**options)):,} predictions to {options['out']}")
