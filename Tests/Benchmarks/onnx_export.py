"""onnx_export.py PROGRAM [speed|export]: times ONNX Runtime on our files and PyTorch's, and times the export.

PROGRAM is onnx-export-benchmark. This needs PyTorch and Scripts/requirements-onnx.txt. All times are CPU time.
"""

import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

PROGRAM, *PARTS = sys.argv[1:]


def normalized(inputs, maps, size, stride):
    return nn.Sequential(nn.Conv2d(inputs, maps, size, stride, size // 2, bias=False), nn.BatchNorm2d(maps))


class Residual(nn.Module):
    def __init__(self, inputs, maps, stride):
        super().__init__()
        self.branch = nn.Sequential(normalized(inputs, maps, 3, stride), nn.ReLU(), normalized(maps, maps, 3, 1))
        self.shortcut = nn.Identity() if stride == 1 else normalized(inputs, maps, 1, stride)

    def forward(self, x):
        return torch.relu(self.branch(x) + self.shortcut(x))


def resnet():
    maps = [16, 16, 16, 16, 32, 32, 32, 64, 64, 64]
    blocks = [Residual(before, after, after // before) for before, after in pairwise(maps)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(normalized(3, 16, 3, 1), nn.ReLU(), *blocks, *head)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.cells = kind(256, 256, 2, batch_first=True)

    def forward(self, x):
        return self.cells(x)[0]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 768))
        self.output = nn.Linear(256, 256)
        self.feed_forward = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))

    def forward(self, x):
        parts = (part.reshape(x.shape[0], -1, 4, 64).transpose(1, 2) for part in self.project(x).split(256, -1))
        attended = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.output(attended.transpose(1, 2).reshape(x.shape))
        return x + self.feed_forward(x)


def export(name, path, *options):
    seconds, memory = subprocess.check_output([PROGRAM, name, path, *options], text=True).split()
    return float(seconds), int(memory)


def milliseconds(paths, inputs):
    """The shortest of several runs of each model on one thread. The models take turns."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    sessions = [onnxruntime.InferenceSession(path, options) for path in paths]
    times = np.zeros([15, len(paths)])
    for run, model in np.ndindex(times.shape):
        start = time.process_time()
        sessions[model].run(None, {"x": inputs[model]})
        times[run, model] = time.process_time() - start
    return 1000 * times.min(0)


def compare_speed(folder):
    print("model        batch  Lockstep's file  PyTorch's file")
    for name, model, sample in [
        ("resnet", resnet(), [3, 32, 32]),
        ("lstm", Recurrent(nn.LSTM), [128, 256]),
        ("gru", Recurrent(nn.GRU), [128, 256]),
        ("transformer", nn.Sequential(*(Block() for _ in range(4))), [128, 256]),
    ]:
        paths = [folder / f"{name}.onnx", folder / f"{name}-torch.onnx"]
        export(name, paths[0])
        axes = {"x": {0: "batch"} if name == "resnet" else {0: "batch", 1: "steps"}}
        example = torch.zeros([1, *sample])
        torch.onnx.export(
            model.eval(), example, paths[1], input_names=["x"], dynamic_axes=axes, opset_version=17, dynamo=False
        )
        for batch in (1, 8):
            x = np.random.default_rng(1).standard_normal([batch, *sample], np.float32)
            ours, theirs = milliseconds(paths, [x[:, None] if name == "resnet" else x, x])
            print(f"{name:12} {batch:5} {ours:13.2f} ms {theirs:12.2f} ms")


def time_export(folder):
    print("model                 seconds  added MiB")
    for name, *options in [["1-GiB"], ["1-GiB", "external"], ["2.25-GiB"], ["10000-layers"], ["40000-layers"]]:
        seconds, memory = export(name, folder / "model.onnx", *options)
        print(f"{' '.join([name, *options]):20} {seconds:8.2f} {memory:10}")


with tempfile.TemporaryDirectory() as scratch:
    for part in PARTS or ["speed", "export"]:
        {"speed": compare_speed, "export": time_export}[part](Path(scratch))
