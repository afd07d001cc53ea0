"""Training bert-base-chinese, beside the peers."""

from inputs import write_data
from measuring import show, worker
from peers import against, transformers_rates, write_rows

from chid.choices import SCORERS


def training(options, work):
    for name in ("train", "dev"):
        write_data(work / f"{name}.json", options.data, 5_000 if options.device == "gpu" else 300)
    rows = write_rows(work / "train.json")
    peers = transformers_rates(options, "train", rows)
    peers["PaddleNLP"] = worker("paddlenlp_peer.py", options.device, rows).number
    show("PaddleNLP as installed", f"{peers['PaddleNLP']:.3f} blanks/s")
    for scorer in SCORERS:
        ours = worker("ours.py", "train", work, scorer, options.device)
        show(f"chid, {scorer}", against(ours.number, peers), f"(peak {ours.gigabytes:.2f} GB)")
