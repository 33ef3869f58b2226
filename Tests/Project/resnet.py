"""resnet.py MPIEXEC... RESNET: the example, killed and started again, ends with the model of an unbroken run."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

COMMAND = sys.argv[1:]
SAMPLES = 200
SWEEPS = 6
SAMPLES_BETWEEN_CHECKPOINTS = 300  # The first checkpoint falls in the middle of a sweep.


def write_data(folder):
    """Writes images of noise, each with a bright band whose width depends on the class."""
    generator = random.Random(1)
    lines = []
    for sample in range(SAMPLES):
        label = sample % 10
        pixels = (generator.randrange(64) + (190 if i % 28 <= 2 * label else 0) for i in range(28 * 28))
        one_hot = (int(i == label) for i in range(10))
        lines.append(f"|x {' '.join(map(str, pixels))} |y {' '.join(map(str, one_hot))}\n")
    for name in ("train.ctf", "test.ctf"):
        (folder / name).write_text("".join(lines))


def start(folder):
    command = [*COMMAND, str(folder), str(SWEEPS), str(SAMPLES_BETWEEN_CHECKPOINTS)]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def ranks_of(job):
    return [int(pid) for path in Path(f"/proc/{job.pid}/task").glob("*/children") for pid in path.read_text().split()]


class ResNet(unittest.TestCase):
    def prepare(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        write_data(folder)
        return folder

    def finish(self, folder):
        job = start(folder)
        output = job.communicate()[0]
        self.assertEqual(job.returncode, 0, output)
        self.assertRegex(output, rf"test 1: error [0-9.]+ +{SAMPLES} samples")
        return output, (folder / "resnet.model").read_bytes()

    def test_a_killed_run_resumes_to_the_same_model(self):
        _, unbroken = self.finish(self.prepare())

        folder = self.prepare()
        job = start(folder)
        while job.poll() is None and not (folder / "resnet.checkpoint").exists():
            time.sleep(0.002)
        for rank in ranks_of(job):
            os.kill(rank, signal.SIGKILL)
        job.communicate()
        self.assertFalse((folder / "resnet.model").exists(), "the run ended before it could be killed")

        output, resumed = self.finish(folder)
        self.assertIn("resuming from resnet.checkpoint", output)
        self.assertTrue(resumed == unbroken, "the models differ")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
