"""fetch and unpack CLUE's chid_public.zip"""

from argparse import ArgumentParser
from typing import Any

import chid


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--to", metavar="DIR", help="default: data")
    parser.add_argument("--url", dest="urls", metavar="URL", help="a mirror of your own")


def run(**options: Any) -> None:
    print(f"CLUE's files are in {chid.download(**options)}")
