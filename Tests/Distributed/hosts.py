"""hosts.py SCENARIOS: jobs on two hosts, which are network namespaces joined by a virtual cable."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

PROGRAM = [sys.argv[1], "checkpoints"]
SKIPPED = 77
ADDRESSES = ("10.77.0.1", "10.77.0.2")
HOSTS = [f"lockstep-{os.getpid()}-{name}" for name in "ab"]
TIMEOUT = ["timeout", "--kill-after=5", "90"]


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


def make_hosts():
    for host in HOSTS:
        ip("netns", "add", host)
    ip("-n", HOSTS[0], "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", HOSTS[1])
    for host, address in zip(HOSTS, ADDRESSES, strict=True):
        ip("-n", host, "address", "add", f"{address}/24", "dev", "cable")
        for device in ("lo", "cable"):
            ip("-n", host, "link", "set", device, "up")
    # mpiexec outlives its ranks until TCP gives up on the other host: after 13 s rather than 15 minutes.
    for index in (0, 1):
        subprocess.run(
            [*on(index), "sh", "-c", "echo 5 > /proc/sys/net/ipv4/tcp_retries2"], check=True, capture_output=True
        )


def on(index):
    name = HOSTS[index]
    return ["ip", "netns", "exec", name, "unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name]


class Hosts(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, backend, checkpoint, **settings):
        """Rank 0 is on the first host, and ranks 1 and 2 on the second."""
        settings |= {"CHECKPOINT": str(self.folder / checkpoint), "OMP_NUM_THREADS": "1"}
        if backend == "alone":
            commands = [(PROGRAM, {})]
        elif backend == "gloo":
            meeting = {"WORLD_SIZE": "3", "MASTER_ADDR": ADDRESSES[0], "MASTER_PORT": "29500"}
            commands = [([*on(min(rank, 1)), *PROGRAM], {"RANK": str(rank), **meeting}) for rank in range(3)]
        else:
            ssh = self.folder / "remote-shell"
            ssh.write_text(f'#!/bin/sh\nshift\nexec {shlex.join(on(1))} sh -c "$*"\n')
            ssh.chmod(0o700)
            options = {"plm_rsh_agent": str(ssh), "pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "cable"}
            mpiexec = ["mpiexec", "--allow-run-as-root", "--bind-to", "none", "--leave-session-attached"]
            mpiexec += ["--host", f"{ADDRESSES[0]}:1,{ADDRESSES[1]}:2", "-n", "3"]
            commands = [([*on(0), *mpiexec, *PROGRAM], {f"OMPI_MCA_{name}": text for name, text in options.items()})]
        processes = []
        for line, own in commands:
            output = self.enterContext(tempfile.TemporaryFile("a+"))
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            processes.append((subprocess.Popen([*TIMEOUT, *line], env=os.environ | settings | own, **streams), output))
        return processes

    def finish(self, processes, succeeds=True):
        statuses = [process.wait() for process, _ in processes]
        text = ""
        for _, output in processes:
            output.seek(0)
            text += output.read()
        for status in statuses:
            self.assertNotIn(status, (124, 137), f"it hung: {text}")
            self.assertEqual(status == 0, succeeds, text)
        return text

    def weights(self, backend, checkpoint, first_step):
        text = self.finish(self.start(backend, checkpoint))
        (line,) = {line for line in text.splitlines() if line[:1].isdigit()}
        self.assertEqual(line.split()[0], str(first_step))
        if backend != "alone":
            self.assertIn(f"back end {backend}, 3 workers on 2 hosts", text)
        return [float(word) for word in line.split()[1:]]

    def check(self, backend):
        unbroken = self.weights(backend, "unbroken", 0)
        for weight, expected in zip(unbroken, self.weights("alone", "alone", 0), strict=True):
            self.assertAlmostEqual(weight, expected, delta=1e-5 * abs(expected))

        pause = self.folder / "pause"
        processes = self.start(backend, "broken", PAUSE=str(pause))
        while len(list(self.folder.glob("pause?"))) < 3 and processes[0][0].poll() is None:
            time.sleep(0.05)
        ip("-n", HOSTS[1], "link", "set", "cable", "down")
        self.addCleanup(ip, "-n", HOSTS[1], "link", "set", "cable", "up")
        pause.touch()
        self.assertIn("timed out after 4 s in step 7, waiting for rank 1, 2", self.finish(processes, succeeds=False))

        ip("-n", HOSTS[1], "link", "set", "cable", "up")
        for host in HOSTS:
            ip("-n", host, "neighbour", "flush", "all")
        self.assertEqual(self.weights(backend, "broken", 4), unbroken)

    def test_gloo(self):
        self.check("gloo")

    def test_mpi(self):
        self.check("mpi")


def main():
    try:
        try:
            make_hosts()
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"skipped: network namespaces need iproute2 and the privilege to make them: {error}")
            sys.exit(SKIPPED)
        unittest.main(argv=sys.argv[:1])
    finally:
        for host in HOSTS:
            if Path("/run/netns", host).exists():
                left = subprocess.run(["ip", "netns", "pids", host], capture_output=True, text=True).stdout.split()
                subprocess.run(["kill", "-9", *left], capture_output=True)
                ip("netns", "delete", host)


if __name__ == "__main__":
    main()
