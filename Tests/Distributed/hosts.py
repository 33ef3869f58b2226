"""hosts.py SCENARIOS: jobs on two hosts, which are network namespaces joined by a virtual cable."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from namespaces import ADDRESSES, HOSTS, ip, on, two_hosts

PROGRAM = [sys.argv[1], "checkpoints"]
TIMEOUT = ["timeout", "--kill-after=5", "90"]


class Hosts(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, backend, checkpoint, places=(0, 1, 1), **settings):
        """`places` gives the host of each rank. Under MPI, the lowest ranks are on the first host."""
        settings |= {"CHECKPOINT": str(self.folder / checkpoint), "OMP_NUM_THREADS": "1"}
        if backend == "alone":
            commands = [(PROGRAM, {})]
        elif backend == "gloo":
            rendezvous = {"WORLD_SIZE": str(len(places)), "MASTER_ADDR": ADDRESSES[0], "MASTER_PORT": "29500"}
            commands = [([*on(host), *PROGRAM], {"RANK": str(rank), **rendezvous}) for rank, host in enumerate(places)]
        else:
            ssh = self.folder / "remote-shell"
            ssh.write_text(f'#!/bin/sh\nshift\nexec {shlex.join(on(1))} sh -c "$*"\n')
            ssh.chmod(0o700)
            options = {"plm_rsh_agent": str(ssh), "pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "cable"}
            mpiexec = ["mpiexec", "--allow-run-as-root", "--bind-to", "none", "--leave-session-attached"]
            mpiexec += ["--host", f"{ADDRESSES[0]}:{places.count(0)},{ADDRESSES[1]}:{places.count(1)}"]
            mpiexec += ["-n", str(len(places))]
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

    def weights(self, backend, checkpoint, first_step, places=(0, 1, 1), **settings):
        text = self.finish(self.start(backend, checkpoint, places, **settings))
        (line,) = {line for line in text.splitlines() if line[:1].isdigit()}
        self.assertEqual(line.split()[0], str(first_step))
        if backend != "alone":
            self.assertIn(f"back end {backend}, {len(places)} workers on 2 hosts", text)
            self.assertEqual("shared memory within a host" in text, "LOCKSTEP_SHARED_MEMORY" not in settings, text)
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

    def bytes_on_the_cable(self):
        line = ["ip", "-n", HOSTS[0], "-json", "-statistics", "link", "show", "cable"]
        return json.loads(subprocess.run(line, check=True, capture_output=True).stdout)[0]["stats64"]["tx"]["bytes"]

    def test_a_sum_crosses_the_cable_once_for_each_host(self):
        alone = self.weights("alone", "alone", 0)
        sent = []
        for settings in ({}, {"LOCKSTEP_SHARED_MEMORY": "0"}):
            before = self.bytes_on_the_cable()
            weights = self.weights("gloo", f"run-{len(sent)}", 0, (0, 1, 0, 1), **settings)
            sent.append(self.bytes_on_the_cable() - before)
            for weight, expected in zip(weights, alone, strict=True):
                self.assertAlmostEqual(weight, expected, delta=1e-5 * abs(expected))
        self.assertLess(sent[0], 0.7 * sent[1])

    def test_the_order_of_a_sum_depends_only_on_the_places(self):
        expected = self.weights("mpi", "mpi", 0, (0, 0, 1, 1))
        self.assertEqual(self.weights("gloo", "gloo", 0, (0, 0, 1, 1), SHARDED="1"), expected)

    def test_gloo(self):
        self.check("gloo")

    def test_mpi(self):
        self.check("mpi")


if __name__ == "__main__":
    with two_hosts():
        unittest.main(argv=sys.argv[:1])
