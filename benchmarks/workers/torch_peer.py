"""Blanks/s of transformers' `BertForMultipleChoice` on the CPU, at its best batch size."""

import sys
from functools import partial

import numpy as np
import torch
from timing import rate
from transformers import BertForMultipleChoice

job, precision, rows = sys.argv[1:]
model = BertForMultipleChoice.from_pretrained("google-bert/bert-base-chinese")
optimizer = torch.optim.AdamW(model.parameters(), 2e-5)
blanks = torch.tensor(np.load(rows))


def train(size):
    ids = blanks[:size]
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
        loss = model(ids, attention_mask=ids > 0, labels=torch.zeros(size, dtype=torch.long)).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return size


@torch.inference_mode()
def predict(size):
    model(blanks[:size], attention_mask=blanks[:size] > 0)
    return size


model.train(job == "train")
if job == "predict" and precision == "bf16":
    model.bfloat16()
work, sizes = (train, (2, 4)) if job == "train" else (predict, (1, 2, 4, 8))
work(1)
print(max(rate(partial(work, size), 6) for size in sizes))
