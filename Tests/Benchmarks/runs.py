"""Runs train.cpp and train_torch.py with the same launcher, cores and thread counts, on this host only."""

import json
import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# These tolerances allow for the relative differences that a different order of summation causes.
FIRST_LOSS_TOLERANCE = 1e-5
LAST_LOSS_TOLERANCE = {"mlp": 1e-3, "dnn": 1e-3, "resnet20": 1e-2, "lstm": 1e-3}
WORKLOADS = tuple(LAST_LOSS_TOLERANCE)

Run = dict[str, Any]  # The JSON line that a program prints, plus the `seconds` that it took to do so.


class RunError(Exception):
    pass


def median(runs: list[Run], key: str) -> float:
    return float(statistics.median(run[key] for run in runs))


def launch(program: list[str], ranks: int, threads: int) -> list[Run]:
    placement = ["--map-by", f"slot:PE={threads}", "--bind-to", "core"]
    cores = {
        Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
        for cpu in os.sched_getaffinity(0)
    }
    if ranks * threads > len(cores):
        placement = ["--oversubscribe", "--bind-to", "none"]
    command = ["mpiexec", "-n", str(ranks), "--allow-run-as-root", "--timeout", "1800", *placement]
    command += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo", *program]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    start = time.monotonic()
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as job,
    ):
        lines = (line for line in job.stdout or () if line.startswith("{"))
        runs = [json.loads(line) | {"seconds": time.monotonic() - start} for line in lines]
        if job.wait() != 0 or not runs:
            errors.seek(0)
            raise RunError(f"{shlex.join(command)} failed:\n{errors.read()[-2000:]}")
    return runs


@dataclass(frozen=True)
class Job:
    """A workload and the settings that both programs take."""

    words: tuple[str, ...]
    ranks: int = 2
    threads: int = 1

    @property
    def name(self) -> str:
        return " ".join(self.words)

    def run(self, program: list[str], *more: str) -> Run:
        words = [*self.words, *more, f"threads={self.threads}"]
        print(f"{Path(program[-1]).name} {' '.join(words)} on {self.ranks} ranks", file=sys.stderr)
        runs = launch([*program, *words], self.ranks, self.threads)
        if [run["ranks"] for run in runs] != [self.ranks]:
            raise RunError(f"{program[-1]} did not run as one job of {self.ranks} ranks")
        return runs[0]


@dataclass(frozen=True)
class Comparison:
    job: Job
    torch_setting: str
    ours: list[Run]
    torch: list[Run]

    @property
    def ratio(self) -> float:
        return median(self.ours, "samples_per_s") / median(self.torch, "samples_per_s")

    def difference(self, loss: str) -> float:
        """Returns the largest relative difference in a loss between any run of Lockstep and any run of PyTorch."""
        pairs = [(a[loss], b[loss]) for a in self.ours for b in self.torch]
        if any(None in pair for pair in pairs):
            return math.inf
        return float(max(abs(a - b) / max(abs(b), 1e-2) for a, b in pairs))

    @property
    def losses_agree(self) -> bool:
        return (
            self.difference("first_loss") <= FIRST_LOSS_TOLERANCE
            and self.difference("last_loss") <= LAST_LOSS_TOLERANCE[self.job.words[0]]
        )
