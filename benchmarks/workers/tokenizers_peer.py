"""Seconds that the `tokenizers` library takes over a file's passages, on all cores."""

import json
import sys
import time
from pathlib import Path

from tokenizers import BertWordPieceTokenizer

data, vocabulary = sys.argv[1:]
with Path(data).open(encoding="utf-8") as file:
    passages = [passage for line in file for passage in json.loads(line)["content"]]
tokenizer = BertWordPieceTokenizer(vocabulary)
start = time.perf_counter()
for first in range(0, len(passages), 10_000):
    tokenizer.encode_batch(passages[first : first + 10_000])
print(time.perf_counter() - start)
