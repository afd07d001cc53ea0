"""write a folder that predicts on a CPU without Paddle"""

from argparse import ArgumentParser
from typing import Any

import chid


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="M", help="a run, a model folder or a hub name")
    add("--out", metavar="DIR", required=True, help="a new folder")
    add("--keep-paddle", action="store_true", help="keep the static graph, for Paddle Inference")


def run(**options: Any) -> None:
    print(f"Exported to {chid.export(**options)}")
