"""Predicting with bert-base-chinese, beside the peer and the machine's matrix-product rate."""

import json

from inputs import write_data
from measuring import CHID, measure, show, worker
from models import export_of, run_of
from peers import BF16, against, paddlenlp_rate, transformers_rates, write_rows

from chid.backbones.machine import has_fast_int8
from chid.scorers import SCORERS

PRECISIONS = ["fp32", *BF16, *["int8"] * has_fast_int8()]
CPU_BLANKS = {"choice": 40, "cloze": 300}  # about ten seconds' work in fp32


def prediction(options, work):
    def rate(label, blanks, precision, *models):
        # Dev, since a model is surer of its training passages, and would shortlist fewer idioms.
        data = write_data(work / "dev.json", options.data, blanks, source="dev.json")
        ours = worker("ours.py", "predict", data, precision, options.device, *models)
        operations, rows, speed = map(float, ours.output.split())
        details = [f"{rows:.1f} rows a blank"]
        if precision in peaks:
            details.append(f"{speed * operations / peaks[precision]:.0%} of the products' rate")
        show(label, against(speed, peers), f"({'; '.join(details)})")

    def whole_command(label, blanks, *models):
        flags = [*(flag for model in models for flag in ("--model", model)), "--precision", "int8"]
        seconds, counts = [], []
        for size in (1, blanks):
            data = write_data(work / "dev.json", options.data, size, source="dev.json")
            out = work / "whole_predict.json"
            seconds.append(measure(*CHID, "predict", data, *flags, "--out", out).seconds)
            counts.append(len(json.loads(out.read_text())))
        speed = (counts[1] - counts[0]) / (seconds[1] - seconds[0])
        took = f"({counts[1]:,} blanks in {seconds[1]:.1f} s; one group in {seconds[0]:.1f} s)"
        show(f"{label}, int8, whole command", against(speed, peers), took)

    on_cpu = options.device == "cpu"
    in_paddle = "fp32" if on_cpu else "auto"
    runs = {scorer: run_of(options, work, scorer) for scorer in SCORERS}
    exports = {scorer: export_of(options, work, scorer) for scorer in SCORERS if on_cpu}
    peaks = {name: worker("matrix_rate.py", name).number for name in PRECISIONS if on_cpu}
    for precision, peak in peaks.items():
        show(f"matrix products alone, {precision}", f"{peak:.0f} G operations/s")
    rows = write_rows(write_data(work / "dev.json", options.data, 40, source="dev.json"))
    peers = transformers_rates(options, "predict", rows)
    if not on_cpu:
        peers = paddlenlp_rate(options, "predict", rows)

    for scorer, export in exports.items():
        for precision in PRECISIONS:
            rate(f"{scorer} export, {precision}", CPU_BLANKS[scorer], precision, export)
    if on_cpu and has_fast_int8():
        pair = [export_of(options, work, "both")] if options.run else exports.values()
        rate("the pair, int8", 300, "int8", *pair)
        whole_command("cloze", 3_600, exports["cloze"])
        whole_command("choice", 430, exports["choice"])
        whole_command("the pair", 1_400, *pair)
        data = write_data(work / "dev.json", options.data, 3_600, source="dev.json")
        inside = worker("ours.py", "inside_a_run", data, runs["cloze"]).number
        show("cloze inside a run, compiling included", against(inside, peers))
    for scorer, run in runs.items():
        rate(f"{scorer} in Paddle", CPU_BLANKS[scorer] if on_cpu else 5_000, in_paddle, run)
