"""parts.py LOCKSTEP TRAINEE [PART...]: what the programs say and do in a build that has left out those parts."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LOCKSTEP, TRAINEE, *LEFT_OUT = sys.argv[1:]
CONFIG = """
command = show
deviceId = -1
show = {
    action = "train" ; modelPath = "model"
    BrainScriptNetworkBuilder = {
        x = Input {1:1:3} ; y = Input {1} ; se = SquareError (y, ReduceSum (x .* ParameterTensor {1}))
        featureNodes = (x) ; labelNodes = (y) ; criterionNodes = (se)
    }
    SGD = { maxEpochs = 1 ; learningRatesPerSample = 0.1 }
    reader = { readerType = "ImageReader" ; file = "map" ; x = {width=1 ; height=1 ; channels=3} ; y = {labelDim=1} }
}
"""


def without(part):
    return unittest.skipUnless(part in LEFT_OUT, f"this build has {part}")


class Parts(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "job.cntk").write_text(CONFIG)
        (self.folder / "map").write_text("one.png\t0\n")

    def lockstep(self, *words, status=0):
        job = subprocess.run([LOCKSTEP, *words], cwd=self.folder, capture_output=True, text=True, timeout=100)
        self.assertEqual(job.returncode, status, job.stdout + job.stderr)
        return job.stdout + job.stderr

    def test_the_version_lists_the_mpi_and_the_parts(self):
        version, mpi, *parts = self.lockstep("--version").splitlines()
        self.assertRegex(version, r"\ALockstep \d+\.\d+\.\d+\Z")
        self.assertIn("MPI: MPICH," if os.environ["TEST_MPI"] == "mpich" else "MPI: Open MPI,", mpi)
        for line, part in zip(parts, ("images", "Gloo", "ONNX", "gRPC", "CUDA"), strict=True):
            advice = rf"no\. .*: install .* -DLOCKSTEP_{part.upper()}=ON\."
            self.assertRegex(line, rf"\A{part}: {advice if part in LEFT_OUT else 'yes'}\Z")

    def test_the_default_back_end_is_one_that_the_build_has(self):
        backend = "mpi" if "Gloo" in LEFT_OUT else "gloo"
        self.assertIn(f"back end {backend}, 2 workers", self.lockstep("run", "workers=2", "timeout=60", "--", TRAINEE))

    @without("Gloo")
    def test_gloo_is_refused_before_any_worker_starts(self):
        for keys in ("run backend=gloo", "check backend=gloo", "run workers=1:2 hosts=localhost:2"):
            self.assertIn("-DLOCKSTEP_GLOO=ON", self.lockstep(*keys.split(), "--", "touch", "hit", status=2))
        self.assertFalse((self.folder / "hit").exists())

    @without("images")
    def test_images_are_refused(self):
        self.assertIn("-DLOCKSTEP_IMAGES=ON", self.lockstep("cntk", "configFile=job.cntk", status=1))
        self.assertIn("-DLOCKSTEP_IMAGES=ON", self.lockstep("inspect", "map", status=1))

    @without("ONNX")
    def test_onnx_is_refused(self):
        model = Path(__file__).parents[1] / "Conformance/files/data/dense.model"
        self.assertIn("-DLOCKSTEP_ONNX=ON", self.lockstep("convert", str(model), "model.onnx", status=1))
        self.assertFalse((self.folder / "model.onnx").exists())

    @without("gRPC")
    def test_grpc_is_refused(self):
        keys = ("mode=real", "comm=grpc", "listen=127.0.0.1:0", "workers=2")
        self.assertIn("-DLOCKSTEP_GRPC=ON", self.lockstep("run", *keys, status=2))

    @without("CUDA")
    def test_a_gpu_is_refused(self):
        self.assertIn("-DLOCKSTEP_CUDA=ON", self.lockstep("cntk", "configFile=job.cntk", "deviceId=0", status=1))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
