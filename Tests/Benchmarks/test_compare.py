"""test_compare.py PROGRAMS: the benchmark's report, with a stand-in for PyTorch whose figures are known."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

PROGRAMS = Path(sys.argv[1])

# This script replaces the Python interpreter. It runs Lockstep's benchmark instead of PyTorch's, and edits the output.
STAND_IN = """#!/usr/bin/env bash
set -o pipefail
speed=100 words=()
for word in "${{@:2}}"; do
    if [[ $word == gemm=onednn ]]; then speed=200; else words+=("$word"); fi
done
"{program}" "${{words[@]}}" | sed -E 's/("samples_per_s": )[^,]*/\\1'$speed'/; {edit}'
"""


class Report(unittest.TestCase):
    def compare(self, edit, *options):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.chart = folder / "speed.svg"
        python = folder / "python"
        python.write_text(STAND_IN.format(program=PROGRAMS / "benchmark", edit=edit))
        python.chmod(0o700)
        command = [sys.executable, Path(__file__).with_name("compare.py"), "--python", python, "--programs", PROGRAMS]
        command += ["--chart", self.chart, "--rounds=1", *options, "mlp", "width=8", "batch=4", "steps=2", "warmup=0"]
        return subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)

    def test_it_quotes_against_the_fastest_setting(self):
        job = self.compare("", "--parts=speed,scaling", "--torch=stock,gemm=onednn")
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertRegex(job.stdout, r"\| 200 \| `gemm=onednn` \|.*\| agree")
        self.assertRegex(job.stdout, r"warmup=0` \| 2 \|.*% \|")
        self.assertIn("200 samples/s", "".join(ElementTree.parse(self.chart).getroot().itertext()))

    def test_other_losses_fail_it(self):
        job = self.compare('s/("last_loss": )/\\11/', "--parts=threads", "--torch=stock")
        self.assertEqual(job.returncode, 1, job.stderr)
        self.assertIn("DISAGREE", job.stdout)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
