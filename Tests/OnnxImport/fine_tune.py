"""fine_tune.py EXPORT WRITE_JPEGS FINE_TUNE MPIEXEC...: the example, on small images. It downloads the weights."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

export, write_jpegs, fine_tune, *mpiexec = sys.argv[1:]
if "LOCKSTEP_TORCHRUN" not in os.environ:
    print("skipped: LOCKSTEP_TORCHRUN is not set, so there is no PyTorch")
    sys.exit(77)


def run(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    print(result.stdout)
    result.check_returncode()
    return result.stdout


with tempfile.TemporaryDirectory() as folder:
    run(Path(os.environ["LOCKSTEP_TORCHRUN"]).with_name("python"), export, folder, "64")
    run(write_jpegs, folder, "320")
    first_losses = []
    for ranks, sweeps in (("1", "1"), ("2", "5")):
        output = run(*mpiexec, ranks, fine_tune, folder, sweeps)
        assert float(re.search(r"within (\S+) of PyTorch's", output)[1]) < 1e-4
        first_losses.append(float(re.search(r"training 1: loss ([0-9.]+)", output)[1]))
    assert float(re.search(r"training 5: .* error ([0-9.]+)", output)[1]) < 0.2
    assert float(re.search(r"test 1: error ([0-9.]+)", output)[1]) < 0.42
    assert abs(first_losses[0] - first_losses[1]) < 0.02, first_losses
    assert Path(folder, "fine-tuned.model").exists()
