"""fine_tune.py FINE_TUNE_BENCHMARK [BATCH]: times ResNet-18, imported and in PyTorch, in CPU milliseconds."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[2] / "Examples/FineTune"))
import export  # noqa: E402

BATCH = int(sys.argv[2]) if len(sys.argv) > 2 else 16
SIDE = 224


def best(call):
    times = []
    for _ in range(4):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return round(min(times) * 1e3)


def step_time(network, images):
    optimizer = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], 1e-5, fused=True)

    def step():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), torch.zeros(BATCH, dtype=torch.long)).backward()
        optimizer.step()

    return best(step)


def in_pytorch():
    network = export.pretrained().to(memory_format=torch.channels_last)
    images = torch.randn(BATCH, 3, SIDE, SIDE).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        inference = best(lambda: network(images))
    whole = step_time(network.train(), images)
    network.requires_grad_(False).layer4.requires_grad_(True)
    network.fc = torch.nn.Linear(512, 10)
    return ["", inference, step_time(network, images), whole]


torch.set_num_threads(1)
with tempfile.TemporaryDirectory() as folder:
    export.export(export.pretrained(), Path(folder), SIDE)
    command = [sys.argv[1], Path(folder, "resnet18.onnx"), str(BATCH)]
    ours = subprocess.check_output(command, env={**os.environ, "OMP_NUM_THREADS": "1"}, text=True).split()
print("| Task | Lockstep | PyTorch |")
for row in zip(("load", "inference", "fine-tuning step", "step of all layers"), ours, in_pytorch(), strict=True):
    print("|", " | ".join(map(str, row)), "|")
