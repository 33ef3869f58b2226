#!/usr/bin/env python3
"""Compares federated averaging with plain data parallelism, on Fashion-MNIST split by class over three sites.

Each site is a network namespace whose only cable leads to the coordinator's, so this needs root and iproute2.
"""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLASSES = (range(4), range(4, 7), range(7, 10))
HUB = f"lockstep-{os.getpid()}-coordinator"
SITES = [f"lockstep-{os.getpid()}-site-{number}" for number in (1, 2, 3)]
SKIPPED = 77


def split(folder: Path, images: int | None) -> None:
    """Gives each site a folder with the training images of its classes. The first also gets the test images."""
    subprocess.run([sys.executable, HERE.parent / "FashionMnist/convert.py", folder], check=True)
    lines = (folder / "train.ctf").read_text().splitlines(keepends=True)[:images]
    labels = [line.rpartition("|y")[2].split().index("1") for line in lines]
    for number, classes in enumerate(CLASSES, start=1):
        (folder / f"site-{number}").mkdir(exist_ok=True)
        own = (line for line, label in zip(lines, labels, strict=True) if label in classes)
        (folder / f"site-{number}/train.ctf").write_text("".join(own))
    shutil.copy(folder / "test.ctf", folder / "site-1")


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@contextlib.contextmanager
def network() -> Iterator[None]:
    """Site N reaches the coordinator at 10.78.N.1, and has no route to anything else."""
    made = []
    try:
        try:
            for name in (HUB, *SITES):
                ip(f"netns add {name}")
                made.append(name)
                ip(f"-n {name} link set lo up")
            for number, site in enumerate(SITES, start=1):
                ip(f"-n {HUB} link add cable{number} type veth peer name cable{number} netns {site}")
                for end, name in enumerate((HUB, site), start=1):
                    ip(f"-n {name} address add 10.78.{number}.{end}/30 dev cable{number}")
                    ip(f"-n {name} link set cable{number} up")
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"skipped: network namespaces need iproute2 and the privilege to make them: {error}")
            sys.exit(SKIPPED)
        yield
    finally:
        for name in made:
            ip(f"netns delete {name}")


def train(lockstep: str, program: list[str], folder: Path, delay: float) -> tuple[float, int, float]:
    """Runs one job, and returns its seconds of training, the bytes on all three lines, and its test accuracy."""
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with contextlib.ExitStack() as running:

        def start(namespace: str, where: Path, *words: str) -> subprocess.Popen[str]:
            process = subprocess.Popen(
                ["ip", "netns", "exec", namespace, *words],
                cwd=where,
                env={"OMP_NUM_THREADS": "1"} | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process

        run = (lockstep, "run", "mode=real", "comm=grpc")
        coordinator = start(HUB, folder, *run, "listen=127.0.0.1:7001", "workers=3", "timeout=120")
        line = start(HUB, folder, sys.executable, str(HERE / "delay.py"), "0.0.0.0", "7000", "7001", str(delay))
        for process in (coordinator, line):
            if process.stdout and "listening" not in (said := process.stdout.readline()):
                sys.exit(said)
        sites = []
        for number, site in enumerate(SITES, start=1):
            keys = (f"join=10.78.{number}.1:7000", f"invite=../invitations/site-{number}.invite")
            sites.append(start(site, folder / f"site-{number}", *run, *keys, "--", *program))
        output = "".join(process.communicate()[0] for process in (*sites, coordinator))
        figures = re.search(r"trained in (\S+) s.*test accuracy: (\S+)%", output, flags=re.DOTALL)
        if not figures or any(process.returncode != 0 for process in (*sites, coordinator)):
            sys.exit(output)
        return float(figures[1]), int(line.communicate()[0].split()[-1]), float(figures[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the program `federated`")
    parser.add_argument("folder", type=Path, help="where the data goes")
    parser.add_argument("--lockstep", default="lockstep", help="the program `lockstep`")
    parser.add_argument("--steps", type=int, nargs="+", default=[0, 5, 20], help="between averages; 0 is data parallel")
    parser.add_argument("--sweeps", type=int, default=3)
    parser.add_argument("--images", type=int, help="train on only this many")
    parser.add_argument("--delay", type=float, default=50, help="milliseconds, in each direction of each line")
    parser.add_argument("--require", type=float, default=0, help="fail below this accuracy, in percent")
    arguments = parser.parse_args()
    lockstep = Path(shutil.which(arguments.lockstep) or sys.exit("there is no lockstep: give --lockstep")).absolute()
    with network():
        split(arguments.folder, arguments.images)
        print("| Method | Training time | Bytes on all lines | Test accuracy |\n|---|---|---|---|")
        for steps in arguments.steps:
            program = [str(arguments.program.absolute()), str(steps), str(arguments.sweeps)]
            seconds, sent, accuracy = train(str(lockstep), program, arguments.folder, arguments.delay)
            method = f"federated averaging every {steps} steps" if steps else "data parallelism"
            print(f"| {method} | {seconds:.1f} s | {sent / 1e6:.1f} MB | {accuracy:.2f}% |", flush=True)
            if accuracy < arguments.require:
                sys.exit(f"the accuracy is below {arguments.require}%")


if __name__ == "__main__":
    main()
