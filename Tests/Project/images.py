"""images.py WRITE_JPEGS IMAGE_CLASSIFIER MPIEXEC...: the example that trains from JPEG files."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

write_jpegs, classifier, *mpiexec = sys.argv[1:]


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


class Images(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="fotós ")))
        written = run(write_jpegs, self.folder, "1000")
        self.assertEqual(written.returncode, 0, written.stdout)

    def train(self, ranks):
        return run(*mpiexec, str(ranks), classifier, self.folder, "3")

    def test_learns_the_same_at_any_rank_count(self):
        losses = []
        for ranks in (1, 3):
            result = self.train(ranks)
            self.assertEqual(result.returncode, 0, result.stdout)
            self.assertGreater(float(re.search(r"test accuracy: ([0-9.]+)", result.stdout)[1]), 60)
            losses.append([float(loss) for loss in re.findall(r"training \d+: loss ([0-9.]+)", result.stdout)])
        self.assertEqual([len(each) for each in losses], [3, 3])
        for alone, shared in zip(*losses, strict=True):
            self.assertAlmostEqual(alone, shared, delta=1e-3)

    def test_an_image_that_only_one_rank_decodes_stops_the_job(self):
        image = self.folder / "train/500.jpg"
        image.write_bytes(image.read_bytes()[:-60] + b"\xff\xd9")
        result = self.train(2)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("train.map:501: stream 'image' cannot use '.../train/500.jpg': the JPEG image is", result.stdout)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
