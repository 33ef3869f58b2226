"""Times Lockstep beside PyTorch DDP, and prints Markdown tables.

A key=value after a workload applies to it, and one before the first applies to all: see train.cpp. The exit status is
1 if any losses disagree, and 2 if something could not run.
"""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from chart import chart
from runs import WORKLOADS, Comparison, Job, Run, RunError, launch, median

PARTS = ("speed", "threads", "scaling", "start")
TORCH_SETTINGS = ("stock", "gemm=onednn", "compile=1")

Row = dict[str, str]


def speed_of(runs: list[Run]) -> str:
    speeds = [run["samples_per_s"] for run in runs]
    middle = median(runs, "samples_per_s")
    return f"{middle:,.0f}" + (f" ±{(max(speeds) - min(speeds)) / 2 / middle:.0%}" if len(runs) > 1 else "")


def words_of(setting: str) -> list[str]:
    return [] if setting == "stock" else setting.split("+")


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.ours = [str(options.programs / "benchmark")]
        self.torch = [options.python, str(Path(__file__).with_name("train_torch.py"))]
        self.rounds = range(options.rounds)
        self.comparisons: list[Comparison] = []
        self.has_failed = False

    @cached_property
    def peak(self) -> float:
        """Returns the peak GFLOP/s of two cores that work at the same time."""
        return float(sum(run["gflops"] for run in launch([str(self.options.programs / "fma-peak")], 2, 1)))

    def fastest_setting(self, job: Job) -> str:
        """Finds PyTorch's fastest setting. These trials are not reported, as the best of several would flatter it."""
        if len(self.options.torch) == 1:
            return str(self.options.torch[0])
        speeds = {}
        for setting in self.options.torch:
            try:
                speeds[setting] = job.run(self.torch, *words_of(setting))["samples_per_s"]
                print(f"    {speeds[setting]:,.0f} samples/s", file=sys.stderr)
            except RunError as error:
                print(f"PyTorch is tried without {setting}: {error}", file=sys.stderr)
                self.has_failed = True
        if not speeds:
            raise RunError("PyTorch ran with none of its settings")
        return max(speeds, key=lambda setting: speeds[setting])

    def speed(self, job: Job) -> Row:
        result = Comparison(job, self.fastest_setting(job), [], [])
        for _ in self.rounds:
            result.ours.append(job.run(self.ours))
            result.torch.append(job.run(self.torch, *words_of(result.torch_setting)))
        self.comparisons.append(result)
        sides = (result.ours, result.torch)
        row = {
            "Lockstep, samples/s": speed_of(result.ours),
            "PyTorch, samples/s": speed_of(result.torch),
            "Its setting": f"`{result.torch_setting}`",
            "Ratio": f"**{result.ratio:.2f}**",
            "Peak MiB a rank": " / ".join(f"{median(runs, 'peak_rss_mib'):.0f}" for runs in sides),
            "Last losses": f"{'agree' if result.losses_agree else 'DISAGREE'} to {result.difference('last_loss'):.0e}",
            "Share of the floor": "",
        }
        if "device=gpu" not in job.words:
            floor = 1e3 * median(result.ours, "gflop_per_step") / self.peak
            row["Share of the floor"] = " / ".join(f"{floor / median(runs, 'step_ms'):.0%}" for runs in sides)
        return row

    def threads(self, job: Job) -> Row:
        return self.speed(replace(job, ranks=1, threads=2))

    def scaling(self, job: Job) -> Row:
        one, two = [], []
        for _ in self.rounds:
            two.append(job.run(self.ours))
            one.append(replace(job, ranks=1).run(self.ours, f"batch={two[0]['batch'] // 2}"))
        return {
            "Batch a rank": str(one[0]["batch"]),
            "1 rank, samples/s": speed_of(one),
            "2 ranks, samples/s": speed_of(two),
            "Efficiency": f"{median(two, 'samples_per_s') / median(one, 'samples_per_s') / 2:.0%}",
        }

    def start(self, job: Job) -> Row:
        return {
            name: f"{median([job.run(program, 'warmup=0', 'steps=1') for _ in self.rounds], 'seconds'):.2f} s"
            for name, program in (("Lockstep", self.ours), ("PyTorch", self.torch))
        }

    def table(self, title: str, row_of: Callable[[Job], Row], jobs: Iterable[Job]) -> None:
        rows = []
        for job in jobs:
            try:
                rows.append({"Workload": f"`{job.name}`", **row_of(job)})
            except RunError as error:
                print(f"{job.name} did not run: {error}", file=sys.stderr)
                self.has_failed = True
        if rows:
            lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
            print(f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def parse_arguments() -> tuple[argparse.Namespace, list[Job]]:
    parser = argparse.ArgumentParser(prog="Scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("--python", default="python3", help="an interpreter that has PyTorch; without it, PyTorch is installed")
    add("--parts", default=",".join(PARTS), help="of %(default)s")
    add("--torch", default=",".join(TORCH_SETTINGS), help="the settings to try, of which + joins two: %(default)s")
    add("--rounds", type=int, default=3, help="runs of each program: %(default)s")
    add("--chart", type=Path, default="build/speed.svg", help="where the part `speed` draws: %(default)s")
    add("--programs", type=Path, default="build/release/Tests/Benchmarks", help=argparse.SUPPRESS)
    add("words", nargs="*", metavar="WORKLOAD|key=value", help=", ".join(WORKLOADS))
    options = parser.parse_intermixed_args()
    options.parts, options.torch = options.parts.split(","), options.torch.split(",")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part '{min(unknown)}': choose from {', '.join(PARTS)}")

    common: list[str] = []
    jobs: list[list[str]] = []
    for word in options.words:
        if word in WORKLOADS:
            jobs.append([word, *common])
        elif "=" in word and not word.startswith("threads="):
            (jobs[-1] if jobs else common).append(word)
        else:
            parser.error(f"'{word}' is neither a workload ({', '.join(WORKLOADS)}) nor one of their sizes")
    return options, [Job(tuple(words)) for words in jobs or [[workload, *common] for workload in WORKLOADS]]


def main() -> int:
    options, jobs = parse_arguments()
    for variable in ("LOCKSTEP_PROFILE", "LOCKSTEP_MIXED_PRECISION", "LOCKSTEP_TF32"):
        os.environ.pop(variable, None)
    benchmark = Benchmark(options)
    if "speed" in options.parts:
        benchmark.table("Two ranks of one thread", benchmark.speed, jobs)
    if speeds := [
        (result.job.name, median(result.ours, "samples_per_s"), median(result.torch, "samples_per_s"))
        for result in benchmark.comparisons
    ]:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(chart("Training speed on two ranks, relative to PyTorch DDP", speeds), "utf-8")
        print(f"the chart is in {options.chart}", file=sys.stderr)
    for part, title, row_of in (
        ("threads", "One rank of two threads", benchmark.threads),
        ("scaling", "From one rank to two", benchmark.scaling),
        ("start", "From the start of mpiexec to the end of the first step", benchmark.start),
    ):
        if part in options.parts:
            benchmark.table(title, row_of, jobs)

    if "peak" in vars(benchmark):
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        print(f"Two cores of {model[1] if model else os.uname().machine} peak at {benchmark.peak:.0f} GFLOP/s.")
    return 2 if benchmark.has_failed else 0 if all(result.losses_agree for result in benchmark.comparisons) else 1


if __name__ == "__main__":
    sys.exit(main())
