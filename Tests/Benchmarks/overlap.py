#!/usr/bin/env python3
"""Measures, between two network namespaces on a rate-limited link, how much communication the overlap hides and what
bf16 and 1-bit gradients gain. Needs iproute2 and the privilege to make namespaces. Prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "Distributed"))
from namespaces import ADDRESSES, on, two_hosts

Costs = dict[str, dict[str, Any]]


def limit_rate(gigabits: float) -> None:
    shaper = ["tbf", "rate", f"{gigabits * 1000:.0f}mbit", "burst", "512kb", "latency", "50ms"]
    for host in (0, 1):
        subprocess.run([*on(host), "tc", "qdisc", "add", "dev", "cable", "root", *shaper], check=True)


def measure(command: list[str]) -> Costs:
    store = {"WORLD_SIZE": "2", "MASTER_ADDR": ADDRESSES[0], "MASTER_PORT": "29500", "LOCKSTEP_BACKEND": "gloo"}
    settings = os.environ | store | {"OMP_NUM_THREADS": "1", "LOCKSTEP_TIMEOUT": "120"}
    ranks = [
        subprocess.Popen([*on(rank), *command], env=settings | {"RANK": str(rank)}, stdout=subprocess.PIPE, text=True)
        for rank in (0, 1)
    ]
    output = "".join(rank.communicate()[0] for rank in ranks)
    if any(rank.returncode for rank in ranks):
        sys.exit(f"{command[0]} failed")
    return {row["gradients"]: row for row in map(json.loads, output.splitlines())}


def print_table(costs: Costs) -> None:
    alone = costs["none"]["overlapped_ms"]
    print("| Gradients | MB a rank sends | Step without overlap | With overlap | Hidden | Speed-up | Efficiency |")
    print("|---|---|---|---|---|---|---|")
    print(f"| none: each rank alone | 0 | | {alone:.0f} ms | | | 100% |")
    for name in ("float", "bf16", "1-bit"):
        apart, overlapped = costs[name]["apart_ms"], costs[name]["overlapped_ms"]
        hidden = f"{max(0, apart - overlapped) / (apart - alone):.0%}" if apart > alone else ""
        print(
            f"| {name} | {costs[name]['bytes'] / 1e6:.1f} | {apart:.0f} ms | {overlapped:.0f} ms | {hidden} "
            f"| {costs['float']['overlapped_ms'] / overlapped:.2f} | {alone / overlapped:.0%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--program", type=Path, default=Path("build/release/Tests/Benchmarks/overlap-benchmark"))
    parser.add_argument("--gigabits", type=float, default=2, help="the link's rate each way, per second")
    parser.add_argument("--width", type=int, default=2048, help="of the hidden layers")
    parser.add_argument("--batch", type=int, default=256, help="of each rank")
    parser.add_argument("--steps", type=int, default=3, help="of which each figure is the median")
    parser.add_argument("--save", type=Path, help="writes the costs to this file, for scaling.py")
    options = parser.parse_args()
    if not options.program.is_file():
        parser.error(f"there is no {options.program}: build the target overlap-benchmark, or pass --program")
    if min(options.gigabits, options.width, options.batch, options.steps) <= 0:
        parser.error("the numbers must be positive")
    with two_hosts():
        limit_rate(options.gigabits)
        costs = measure([str(options.program.resolve()), *map(str, (options.width, options.batch, options.steps))])
    print_table(costs)
    if options.save:
        options.save.write_text(json.dumps(costs, indent=2) + "\n")


if __name__ == "__main__":
    main()
