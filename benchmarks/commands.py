"""The commands that need no model, as whole processes."""

from inputs import write_data
from measuring import CHID, measure, show, worker

from chid.choices import DEFAULT_MODEL
from chid.models.sources import VOCABULARY_NAMES, locate


def features(options, work):
    vocabulary = locate(DEFAULT_MODEL).file(VOCABULARY_NAMES)
    large = options.large or write_data(work / "train.json", options.data, 577_157 * options.scale)
    cold, warm = (measure(*CHID, "prepare", large, "--cache", work / "cache") for _ in range(2))
    size = sum(path.stat().st_size for path in (work / "cache").iterdir())
    show("chid prepare, cold cache", cold, f"(cache {size / 1e6:.0f} MB)")
    show("chid prepare, warm cache", warm)
    if options.scale == 1:
        peer = worker("tokenizers_peer.py", large, vocabulary).number
        show("tokenizers, tokenising alone", f"{peer:.1f} s: {peer / cold.seconds:.1f}x ours")
    rate = worker("ours.py", "batches", large, work / "cache").number
    show("building choice batches of 24", f"{rate:,.0f} blanks/s")


def commands(options, work):
    show("chid --help", measure(*CHID, "--help"))
    for label, dev_blanks, test_blanks in (
        ("one group", 1, 1),
        ("full size", 23_011 * options.scale, 34_470 * options.scale),
    ):
        dev = write_data(work / "dev.json", options.data, dev_blanks)
        test = write_data(work / "test1.1.json", options.data, test_blanks, group_size=10)
        for path in (dev, test):
            worker("ours.py", "noisy_scores", path, path.with_suffix(".scores"))
        first, second, tested = work / "a.json", work / "b.json", work / "t.json"
        measure(*CHID, "decode", work / "dev.scores", "--out", first)
        measure(*CHID, "decode", work / "dev.scores", "--out", second, "--decoder", "argmax")
        jobs = {
            "decode": [work / "test1.1.scores", "--out", tested],
            "evaluate": [dev, first],
            "compare": [dev, first, second],
            "report": [dev, work / "dev.scores", "--out", work / "report.html"],
            "submit": [tested, "--data", work, "--out", work / "submit.zip"],
        }
        for name, arguments in jobs.items():
            again = worker("ours.py", "second_call", name, *arguments).number
            whole = measure(*CHID, name, *arguments)
            show(f"chid {name}, {label}", whole, f"(once imported: {again:.2f} s)")
        show(f"the report's page, {label}", f"{(work / 'report.html').stat().st_size / 1e6:.1f} MB")
