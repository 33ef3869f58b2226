"""record_cntk.py FOLDER: has the real CNTK export small networks, with values as record_torch.py writes them."""

import sys
from pathlib import Path

import cntk as C
import numpy as np
from cntk.layers import (
    GRU,
    LSTM,
    AveragePooling,
    BatchNormalization,
    Convolution2D,
    ConvolutionTranspose2D,
    Dense,
    Dropout,
    LayerNormalization,
    MaxPooling,
    Recurrence,
    Sequential,
)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(field, data):
    return varint(field << 3 | 2) + varint(len(data)) + data


def initializer(name, array):
    """Encodes the field by hand, because CNTK's Python has no onnx package."""
    dims_and_type = b"".join(b"\x08" + varint(size) for size in array.shape) + b"\x10\x01"
    return message(5, dims_and_type + message(8, name) + message(9, array.tobytes()))


def record(name, layers, x, shape):
    network = Sequential(layers)(x)
    path = Path(sys.argv[1], "cntk-" + name + ".onnx")
    network.save(str(path), format=C.ModelFormat.ONNX)
    value = np.random.randn(*shape).astype(np.float32)
    with path.with_suffix(".values").open("wb") as file:
        file.write(initializer(b"input x", value) + initializer(b"output 0", np.array(network.eval({x: value}))))


np.random.seed(1)
record(
    "dense",
    [Dense(4, C.tanh), Dropout(0.0), LayerNormalization(), Dense(2, C.softmax)],
    C.input_variable(3, name="x"),
    (3, 3),
)
record(
    "convolutional",
    [
        Convolution2D((3, 3), 4, pad=True, strides=2, activation=C.relu),
        BatchNormalization(map_rank=1),
        MaxPooling((3, 3), 2, pad=True),
        ConvolutionTranspose2D((2, 2), 2, strides=2),
        AveragePooling((2, 2)),
        Dense(3),
    ],
    C.input_variable((2, 8, 8), name="x"),
    (3, 2, 8, 8),
)
record(
    "recurrent-steps",
    [Recurrence(LSTM(4)), Recurrence(GRU(3), go_backwards=True), Dense(2)],
    C.sequence.input_variable(3, name="x"),
    (3, 5, 3),
)
record(
    "last-steps", [Recurrence(LSTM(4)), C.sequence.last, Dense(2)], C.sequence.input_variable(3, name="x"), (3, 5, 3)
)
