"""transformers' and PaddleNLP's `BertForMultipleChoice`, on the same rows as ours."""

import sys

from measuring import HERE, measure, show, worker

from chid.backbones.machine import has_bf16

PACKAGES = ["torch==2.16.0", "transformers==5.27.1"]
# Without the instructions, PyTorch emulates bf16 at a hundredth of its fp32 speed.
BF16 = ["bf16"] if has_bf16() else []


def _python(options):
    if options.peer:
        return options.peer
    # transformers and PaddleNLP need different versions of `tokenizers`.
    folder = HERE.parent / ".venv-peer"
    measure(sys.executable, "-m", "venv", folder)
    measure(folder / "bin" / "pip", "install", *PACKAGES)
    return folder / "bin" / "python"


def write_rows(data):
    rows = data.with_name("rows.npy")
    worker("ours.py", "rows", data, rows)
    return rows


def transformers_rates(options, job, rows):
    """Blanks/s by name. The peer is the CPU build, so there is none for a GPU."""
    if options.device == "gpu":
        return {}
    python, rates = _python(options), {}
    for precision in ("fp32", *BF16):
        rate = worker("torch_peer.py", job, precision, rows, python=python).number
        show(f"transformers, {precision}", f"{rate:.3f} blanks/s")
        rates[f"transformers {precision}"] = rate
    return rates


def paddlenlp_rate(options, job, rows):
    rate = worker("paddlenlp_peer.py", job, options.device, rows).number
    show("PaddleNLP as installed", f"{rate:.3f} blanks/s")
    return {"PaddleNLP": rate}


def against(rate, peers):
    ratios = (f"{rate / theirs:.2f}x {name}" for name, theirs in peers.items())
    return "; ".join([f"{rate:.3f} blanks/s", *ratios])
