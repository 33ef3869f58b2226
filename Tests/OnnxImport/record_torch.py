"""record_torch.py FOLDER [NETWORK...]: exports small networks with both of PyTorch's exporters.

Beside each NAME.onnx goes NAME.values, a GraphProto whose initializers are inputs of other sizes than the exported
ones, PyTorch's outputs, and its gradients of half the sum of the squared outputs. Cases.cpp reads them.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn
from torch.nn import functional


class Network(nn.Module):
    def __init__(self, compute, **parts):
        super().__init__()
        self.compute = compute
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.compute(self, x)


def images(*shape):
    return lambda batch, _steps: torch.randn(batch, *shape)


def vectors(size):
    return lambda batch, steps: torch.randn(batch, steps, size)


def words(batch, steps):
    return torch.randint(0, 11, (batch, steps))


def convolutional():
    def compute(m, x):
        x = m.pool(functional.relu(m.norm(m.first(x))))
        x = x + functional.hardswish(m.grouped(functional.pad(x, (1, 3, 2, 2))))
        x = functional.avg_pool2d(m.up(x), 3, 2, 1, ceil_mode=True)
        return m.head(x.view(x.size(0), -1)), functional.adaptive_avg_pool2d(x, 1).flatten(1).log_softmax(1)

    return Network(
        compute,
        first=nn.Conv2d(3, 4, 3, padding=1, bias=False),
        norm=nn.BatchNorm2d(4),
        pool=nn.MaxPool2d(3, 2, ceil_mode=True),
        grouped=nn.Conv2d(4, 4, 3, groups=2, dilation=2),
        up=nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1, groups=2),
        head=nn.Linear(50, 1),
    ), images(3, 8, 8)


def unet():
    def compute(m, x):
        low = m.slope(m.norm(m.down(x)))
        return m.out(torch.cat([x, functional.interpolate(low, scale_factor=2.0)], 1)), low.mean((2, 3))

    network = Network(
        compute, down=nn.Conv2d(2, 3, 3, 2, 1), norm=nn.InstanceNorm2d(3), slope=nn.PReLU(), out=nn.Conv2d(5, 1, 1)
    )
    return network, lambda batch, steps: torch.randn(batch, 2, 2 * steps, 2 * steps + 2)


def signal():
    def compute(m, x):
        x = functional.silu(m.norm(m.line(functional.pad(x, (2, 1), mode="reflect"))))
        x = functional.interpolate(x, size=12, mode="linear")
        return m.volume(x.reshape(-1, 2, 2, 3, 4)).clamp(-0.3, 0.4)

    parts = {"line": nn.Conv1d(2, 4, 3, 2), "norm": nn.GroupNorm(2, 4), "volume": nn.Conv3d(2, 2, 2, padding=(1, 0, 0))}
    return Network(compute, **parts), images(2, 9)


def recurrent():
    def compute(m, x):
        steps, (hidden, _) = m.lstm(m.table(x))
        steps = m.rnn(m.gru(steps)[0])[0]
        return m.head(steps), steps[:, -1] + hidden[-1], steps.mean(1)

    return Network(
        compute,
        table=nn.Embedding(11, 4),
        lstm=nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
        gru=nn.GRU(6, 4, batch_first=True),
        rnn=nn.RNN(4, 3, batch_first=True),
        head=nn.Linear(3, 2),
    ), words


def encoder():
    def compute(m, x):
        x = torch.cat([m.token.expand(x.shape[0], -1, -1), m.patches(x).flatten(2).transpose(1, 2)], 1)
        return m.layer(x)[:, 0]

    return Network(
        compute,
        token=nn.Parameter(torch.randn(1, 1, 8)),
        patches=nn.Conv2d(1, 8, 2, 2),
        layer=nn.TransformerEncoderLayer(8, 2, 6, 0.0, "gelu", batch_first=True),
    ), images(1, 4, 4)


def decoder():
    def compute(m, x):
        batch, steps = x.shape
        x = m.table(x) + m.places(torch.arange(steps))
        q, k, v = (part.view(batch, steps, 2, 4).transpose(1, 2) for part in m.qkv(m.norm(x)).split(8, 2))
        scores = (q @ k.transpose(-2, -1) / 2).masked_fill(m.mask[:steps, :steps] == 0, float("-inf"))
        mixed = scores.softmax(-1) @ v + functional.scaled_dot_product_attention(q, v, k, is_causal=True)
        return m.head(functional.gelu(x + mixed.transpose(1, 2).reshape(batch, steps, 8), approximate="tanh"))

    parts = {"table": nn.Embedding(11, 8), "places": nn.Embedding(9, 8), "qkv": nn.Linear(8, 24)}
    network = Network(compute, norm=nn.LayerNorm(8), head=nn.Linear(8, 3), **parts)
    network.register_buffer("mask", torch.ones(9, 9).tril().bool())
    return network, words


def attention():
    def compute(m, x):
        x = m.attention(x, x, x, need_weights=False)[0]
        return (m.score(x).softmax(1) * x).sum(1)

    parts = {"attention": nn.MultiheadAttention(4, 2, batch_first=True), "score": nn.Linear(4, 1, bias=False)}
    return Network(compute, **parts), vectors(4)


BATCH, STEPS = {0: "batch"}, {0: "batch", 1: "steps"}
# For each network: the opset (None for the dynamo exporter's own), the free axes, and the exported batch size.
EXPORTS = {
    convolutional: [(10, BATCH, 2), (20, {}, 1), (None, BATCH, 2), (None, {}, 2)],
    unet: [(9, {0: "batch", 2: "height", 3: "width"}, 2), (None, {}, 1)],
    signal: [(13, BATCH, 2), (None, BATCH, 2)],
    recurrent: [(9, STEPS, 1), (17, {}, 1), (None, BATCH, 2)],
    encoder: [(14, BATCH, 2), (None, BATCH, 2), (None, {}, 1)],
    decoder: [(17, STEPS, 2), (20, {}, 1), (None, STEPS, 2)],
    attention: [(14, BATCH, 2), (None, STEPS, 2)],
}


def export(network, x, path, opset, free):
    if opset:
        torch.onnx.export(
            network, (x,), path, input_names=["x"], dynamo=False, opset_version=opset, dynamic_axes={"x": free}
        )
    else:
        shapes = (dict.fromkeys(free, torch.export.Dim.DYNAMIC),) if free else None
        torch.onnx.export(network, (x,), path, input_names=["x"], dynamic_shapes=shapes, verbose=False)
    model = onnx.load(path, load_external_data=False)
    for part in (model.graph, *model.graph.node, *model.graph.initializer):
        del part.metadata_props[:]  # These hold stack traces, with the paths of the exporting machine.
    del model.graph.value_info[:]
    path.write_bytes(model.SerializeToString())
    data = path.with_suffix(".onnx.data")
    if data.exists() and data.stat().st_size == 0:
        data.unlink()


def gradients(network, model):
    """Finds the parameters among the initializers by their values, since exporters rename and transpose them."""
    for initializer in model.graph.initializer:
        stored = numpy_helper.to_array(initializer)
        for parameter in network.parameters():
            value, gradient = parameter.detach().numpy(), parameter.grad.numpy()
            if np.array_equal(stored, value) or np.array_equal(stored, value.T):
                yield f"gradient {initializer.name}", gradient if np.array_equal(stored, value) else gradient.T


def record(folder, make, opset, free, batch):
    torch.manual_seed(1)
    network, sample = make()
    with torch.no_grad():
        for tensor in network.parameters():
            tensor += 0.1 * torch.randn_like(tensor)
    axes = "steps" if free == STEPS else "free" if len(free) > 1 else "batch" if free else f"fixed{batch}"
    path = folder / f"{make.__name__}-{opset or 'dynamo'}-{axes}.onnx"
    export(network.eval(), sample(batch, 4), path, opset, free)

    x = sample(3, 5 if len(free) > 1 else 4)
    outputs = network(x)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    sum(output.square().sum() / 2 for output in outputs).backward()
    values = [("input x", x.numpy()), *((f"output {i}", y.detach().numpy()) for i, y in enumerate(outputs))]
    values += gradients(network, onnx.load(path))
    graph = onnx.GraphProto(initializer=[numpy_helper.from_array(value, name) for name, value in values])
    path.with_suffix(".values").write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    for maker, exports in EXPORTS.items():
        for settings in exports if len(sys.argv) == 2 or maker.__name__ in sys.argv else []:
            record(Path(sys.argv[1]), maker, *settings)
