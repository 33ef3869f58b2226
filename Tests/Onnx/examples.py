"""examples.py LOCKSTEP RECORD EXAMPLES PROGRAMS: ONNX Runtime computes what we do for the examples' models.

EXAMPLES is the folder of their sources, and PROGRAMS that of their builds. Each trains briefly on a little data.
"""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from compare import compare, open_session

LOCKSTEP, RECORD, EXAMPLES, PROGRAMS = map(Path, sys.argv[1:])


def run(*command):
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=240)


class Examples(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check(self, name, checkpoint=None):
        model = self.folder / name
        run(RECORD, model)
        compare(self.folder / f"{name}.onnx", self.folder / f"{name}.runs")
        if checkpoint:
            run(LOCKSTEP, "convert", self.folder / checkpoint, self.folder / "checkpoint.onnx")
            sessions = [open_session(self.folder / file) for file in (f"{name}.onnx", "checkpoint.onnx")]
            self.assertEqual(*([port.name for port in each.get_inputs() + each.get_outputs()] for each in sessions))

    def write_noise(self):
        random = np.random.default_rng(1)
        rows = zip(random.integers(256, size=[20, 784]), np.eye(10, dtype=int).repeat(2, 0), strict=True)
        text = "".join(f"|x {' '.join(map(str, pixels))} |y {' '.join(map(str, label))}\n" for pixels, label in rows)
        for name in ("train.ctf", "test.ctf"):
            (self.folder / name).write_text(text)

    def test_fashion_mnist(self):
        self.write_noise()
        run(PROGRAMS / "FashionMnist/fashion-mnist", self.folder)
        self.check("fashion-mnist.model")

    def test_resnet(self):
        self.write_noise()
        run(PROGRAMS / "ResNet/resnet", self.folder, "1", "10")
        self.check("resnet.model", "resnet.checkpoint")

    def test_images(self):
        run(PROGRAMS / "Images/write-jpegs", self.folder, "40")
        run(PROGRAMS / "Images/image-classifier", self.folder, "1")
        self.check("images.model")

    def test_speech(self):
        run(PROGRAMS / "Speech/write-speech", self.folder, "10")
        run(PROGRAMS / "Speech/acoustic-model", self.folder, "40", "60", "1")
        self.check("acoustic.model")

    def test_text(self):
        run(sys.executable, EXAMPLES / "Text/convert.py", self.folder, "--every", "400")
        for program, model in [("text-classifier", "classifier"), ("language-model", "language"), ("gpt", "gpt")]:
            with self.subTest(program):
                run(PROGRAMS / "Text" / program, self.folder, "1")
                self.check(f"{model}.model")


if not Path("/usr/share/games/fortunes/computers").exists():
    print("skipped: Debian's fortunes is not installed")
    sys.exit(77)
unittest.main(argv=sys.argv[:1])
