"""Running a job in a process of its own, so that no setting or cache carries over."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
CHID = [sys.executable, "-m", "chid"]


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: str

    @property
    def number(self):
        """What a worker printed last."""
        return float(self.output.split()[-1])

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def measure(*command):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{err.read()}")
        return Measured(seconds, usage.ru_maxrss * 1024 / 1e9, out.read())


def worker(file, *arguments, python=sys.executable):
    return measure(python, HERE / "workers" / file, *arguments)


def show(label, *figures):
    print(f"  {label:<46}", *figures, flush=True)
