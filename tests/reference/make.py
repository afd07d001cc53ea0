"""Remakes the files in this folder. Run it in an environment with PyTorch and transformers."""

import json
from pathlib import Path

import torch
from transformers import BertConfig, BertForPreTraining

HERE = Path(__file__).parent


@torch.no_grad()
def record(model, rows, positions, tokens, name):
    ids, at = torch.tensor(rows), torch.tensor(positions)
    states = model.eval().bert(ids, attention_mask=ids > 0)
    logits = model.cls.predictions(states.last_hidden_state[torch.arange(len(ids))[:, None], at])
    numbers = {
        "input_ids": rows,
        "positions": positions,
        "tokens": tokens,
        "pooled": states.pooler_output[:, :8].double().round(decimals=5).tolist(),
        "masked_lm": logits[..., tokens].double().round(decimals=4).tolist(),
    }
    (HERE / name).write_text(json.dumps(numbers) + "\n")


MASKS = [103] * 4
record(
    BertForPreTraining.from_pretrained("google-bert/bert-base-chinese"),
    [
        [101, 800, 976, 752, 2600, 3221, *MASKS, 511, 102],
        [101, *MASKS, 1765, 6432, 102, 0, 0, 0, 0],
    ],
    [[6, 7, 8, 9], [1, 2, 3, 4]],
    [671, 679, 782, 2552, 6371],
    "bert-base-chinese.json",
)

torch.manual_seed(0)
sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 12}
tiny = BertForPreTraining(
    BertConfig(vocab_size=9, num_hidden_layers=2, max_position_embeddings=64, **sizes)
)
for parameter in tiny.parameters():
    parameter.data += 0.3 * torch.randn_like(parameter)
tiny.config.to_json_file(HERE / "config.json")
torch.save(tiny.state_dict(), HERE / "zipped.bin")
torch.save(tiny.state_dict(), HERE / "pickled.bin", _use_new_zipfile_serialization=False)
record(tiny, [[2, 5, 4, 4, 4, 4, 3, 0]], [[2, 3, 4, 5]], [5, 6, 7, 8], "tiny.json")
