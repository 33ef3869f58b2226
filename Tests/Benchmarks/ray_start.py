"""ray_start.py BUILD: the time from a command to the first training step of two workers, on a running Ray of two nodes.

Run it as root, with a Python that has ray. It moves into network and process namespaces of its own.
The CPU time is that of all processes, including Ray's.
"""

import os
import secrets
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

ROUNDS = 3
ACTORS = """
import os, subprocess, sys, ray
ray.init("auto")
@ray.remote(num_cpus=1)
class Worker:
    def run(self, rank, words):
        place = {"RANK": str(rank), "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
        self.process = subprocess.Popen(words, env=os.environ | place, stderr=subprocess.PIPE)
        return rank == 0 and b"training\\n" in self.process.stderr
workers = [Worker.remote() for _ in range(2)]
ray.get([worker.run.remote(rank, sys.argv[1:]) for rank, worker in enumerate(workers)])
print("training", file=sys.stderr)
input()
"""


def cpu_seconds() -> float:
    total = 0
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            total += sum(map(int, status.read_text().rpartition(")")[2].split()[11:15]))
        except OSError:
            continue
    return total / os.sysconf("SC_CLK_TCK")


def measure(words: list[str]) -> tuple[float, float]:
    time.sleep(4)  # Ray releases the last job's cores, and starts idle workers for the next.
    start, cpu = time.monotonic(), cpu_seconds()
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        limit = threading.Timer(90, job.kill)
        limit.start()
        log = b""
        while not log.endswith(b"training\n"):
            log += job.stdout.readline() or sys.exit(f"{log.decode()}\nthe job took no step")
        limit.cancel()
        result = time.monotonic() - start, cpu_seconds() - cpu
        job.send_signal(signal.SIGINT)
    return result


if os.getpid() != 1:
    os.execvp("unshare", ["unshare", "--net", "--pid", "--kill-child", "--mount-proc", sys.executable, *sys.argv])
build = Path(sys.argv[1]).resolve()
trainee = [str(build / "Tests/Launcher/Trainee"), "endless"]
lockstep = [str(build / "Source/Tools/lockstep"), "run", "mode=real", "comm=ray", "workers=2", "gpus=0", "--"]
with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    os.chdir(folder)
    os.environ |= {"HOME": folder, "RAY_TMPDIR": folder, "LOCKSTEP_PYTHON": sys.executable}
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for role in ("--head --include-dashboard=false", "--address=127.0.0.1:6379"):
        options = f"start {role} --num-cpus=1 --num-gpus=0 --object-store-memory=80000000".split()
        subprocess.run([sys.executable, "-m", "ray.scripts.scripts", *options], check=True, capture_output=True)
    for name, words in {
        "lockstep run comm=ray": [*lockstep, *trainee],
        "plain Ray actors": [sys.executable, "-c", ACTORS, *trainee],
    }.items():
        wall, cpu = map(statistics.median, zip(*(measure(words) for _ in range(ROUNDS)), strict=True))
        print(f"{name:26} {wall:5.1f} s, and {cpu:5.1f} s of CPU time", flush=True)
