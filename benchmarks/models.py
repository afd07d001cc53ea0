"""Training and prediction with bert-base-chinese, beside the peers."""

import sys

from inputs import write_data
from measuring import CHID, HERE, measure, show, worker

from chid.choices import SCORERS
from chid.machine import cpu_flags

PEER_PACKAGES = ["torch==2.13.0", "transformers==5.27.1"]
# Without the instructions, PyTorch emulates bf16 at a hundredth of its fp32 speed.
BF16 = ["bf16"] if cpu_flags() & {"avx512_bf16", "amx_bf16"} else []


def _peer_python(options):
    if options.peer:
        return options.peer
    # transformers and PaddleNLP need different versions of `tokenizers`.
    folder = HERE.parent / ".venv-peer"
    measure(sys.executable, "-m", "venv", folder)
    measure(folder / "bin" / "pip", "install", *PEER_PACKAGES)
    return folder / "bin" / "python"


def _data_and_peers(options, work, job):
    """Writes the data, and runs transformers on our own rows for it."""
    for name in ("train", "dev"):
        write_data(work / f"{name}.json", options.data, 5_000 if options.device == "gpu" else 300)
    worker("ours.py", "rows", work / "train.json", work / "rows.npy")
    if options.device == "gpu":
        return {}
    python, rates = _peer_python(options), {}
    for precision in ("fp32", *BF16):
        rate = worker("torch_peer.py", job, precision, work / "rows.npy", python=python).number
        show(f"transformers, {precision}", f"{rate:.3f} blanks/s")
        rates[f"transformers {precision}"] = rate
    return rates


def _against(rate, peers):
    ratios = (f"{rate / theirs:.2f}x {name}" for name, theirs in peers.items())
    return "; ".join([f"{rate:.3f} blanks/s", *ratios])


def training(options, work):
    peers = _data_and_peers(options, work, "train")
    peers["PaddleNLP"] = worker("paddlenlp_peer.py", options.device, work / "rows.npy").number
    show("PaddleNLP as installed", f"{peers['PaddleNLP']:.3f} blanks/s")
    for scorer in SCORERS:
        ours = worker("ours.py", "train", work, scorer, options.device)
        show(f"chid, {scorer}", _against(ours.number, peers), f"(peak {ours.gigabytes:.2f} GB)")


def _model(options, work, scorer):
    if given := getattr(options, scorer):
        return given
    run, small = work / scorer, write_data(work / "small.json", options.data, 1)
    flags = "--scorer", scorer, "--max-steps", 1, "--device", options.device, "--cache", work
    measure(*CHID, "train", "--train", small, "--dev", small, "--out", run, *flags)
    if options.device == "gpu":
        return run
    show(f"chid export, {scorer}", measure(*CHID, "export", run, "--out", run / "export"))
    return run / "export"


def prediction(options, work):
    peers = _data_and_peers(options, work, "predict")
    on_cpu = options.device == "cpu"
    precisions = ["fp32", *BF16, "int8"] if on_cpu else ["fp32"]
    peaks = {p: worker("matrix_rate.py", p).number for p in precisions} if on_cpu else {}
    for precision, peak in peaks.items():
        show(f"matrix products alone, {precision}", f"{peak:.0f} G operations/s")
    for scorer in SCORERS:
        model = _model(options, work, scorer)
        for precision in precisions:
            ours = worker("ours.py", "predict", work / "dev.json", model, precision, options.device)
            needed, rate = map(float, ours.output.split())
            share = f"({rate * needed / peaks[precision]:.0%} of that rate)" if peaks else ""
            show(f"chid, {scorer}, {precision}", _against(rate, peers), share)
    flags = "--model", model, "--device", options.device
    group = write_data(work / "group.json", options.data, 1)
    show(
        "chid predict, cloze, one group",
        measure(*CHID, "predict", group, *flags, "--out", work / "p"),
    )
    show("chid fill, cloze", measure(*CHID, "fill", "他做事总是____，从不拖延。", *flags))
