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
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# The relative differences that other orders of summation explain.
FIRST_LOSS_TOLERANCE = 2e-5
LAST_LOSS_TOLERANCE = {"resnet20": 1e-2}
USUAL_LAST_LOSS_TOLERANCE = 1e-3

# These are also timed on two ranks, and beside CNTK. The others run as one process of two threads.
DATA_PARALLEL = ("mlp", "dnn", "resnet20", "lstm")
WORKLOADS = (
    *DATA_PARALLEL,
    *("transformer", "ragged-attention", "attention-layers", "seq2seq", "lm", "bilstm", "ctc", "conv1d"),
    *("resnet50-block", "mobilenet", "alexnet", "unet", "recommender", "recommender-adam"),
    *("tiny", "double", "infer", "infer-mlp"),
)

Run = dict[str, Any]  # The line of JSON that a program prints, and the `seconds` until it did.


class RunError(Exception):
    pass


def median(runs: list[Run], key: str) -> float:
    return float(statistics.median(run[key] for run in runs))


def launch(program: list[str], ranks: int, threads: int, variables: dict[str, str] | None = None) -> list[Run]:
    placement = ["--map-by", f"slot:PE={threads}", "--bind-to", "core"]
    cores = {
        Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
        for cpu in os.sched_getaffinity(0)
    }
    if ranks * threads > len(cores):
        placement = ["--oversubscribe", "--bind-to", "none"]
    command = ["mpiexec", "-n", str(ranks), "--allow-run-as-root", "--timeout", "1800", *placement]
    command += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "ptl_base_if_include", "lo"]
    for name, value in (variables or {}).items():
        command += ["-x", f"{name}={value}"]
    command += program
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
    """A workload, followed by the sizes that all of the programs take."""

    words: tuple[str, ...]

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def is_data_parallel(self) -> bool:
        return self.words[0] in DATA_PARALLEL


@dataclass(frozen=True)
class Program:
    """A training program, with the settings and environment variables that only this program gets."""

    name: str
    command: list[str]
    settings: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    def run(self, words: Iterable[str], ranks: int, threads: int) -> Run:
        arguments = [*words, *self.settings, f"threads={threads}"]
        print(f"{self.name}: {' '.join(arguments)} ranks={ranks}", file=sys.stderr)
        runs = launch([*self.command, *arguments], ranks, threads, self.variables)
        if [run["ranks"] for run in runs] != [ranks]:
            raise RunError(f"{self.name} did not run as one job of {ranks} ranks")
        return runs[0]


@dataclass(frozen=True)
class Series:
    """Repeated runs of a program on two cores, as one rank of two threads or as two ranks of one."""

    program: Program
    ranks: int
    runs: list[Run] = field(default_factory=list)

    @property
    def threads(self) -> int:
        return 2 // self.ranks

    @property
    def speed(self) -> float:
        return median(self.runs, "samples_per_s")

    def add_run(self, words: Iterable[str]) -> None:
        self.runs.append(self.program.run(words, self.ranks, self.threads))


def loss_difference(ours: Series, theirs: Series, loss: str) -> float:
    """The largest relative difference in that loss between any of our runs and any of theirs."""
    pairs = [(a[loss], b[loss]) for a in ours.runs for b in theirs.runs]
    if any(None in pair for pair in pairs):
        return math.inf
    return float(max(abs(a - b) / max(abs(b), 1e-2) for a, b in pairs))


def losses_agree(job: Job, ours: Series, theirs: Series) -> bool:
    tolerance = LAST_LOSS_TOLERANCE.get(job.words[0], USUAL_LAST_LOSS_TOLERANCE)
    return (
        loss_difference(ours, theirs, "first_loss") <= FIRST_LOSS_TOLERANCE
        and loss_difference(ours, theirs, "last_loss") <= tolerance
    )
