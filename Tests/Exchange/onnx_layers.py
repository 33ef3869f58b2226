"""Every layer of CNTK's Python library is built by CNTK, and exported by us. ONNX Runtime must agree with us on the
exported file, and we with CNTK on the original."""

import inspect
import os
import sys
import unittest
from pathlib import Path

import cntk
import numpy as np
from cntk import layers, sequence

from support import PROGRAMS, ExchangeTest

ONNX_PYTHON = os.environ.get("LOCKSTEP_ONNX_PYTHON")
COMPARE = Path(__file__).parents[1] / "Onnx/compare.py"


def steps(shape, **options):
    return sequence.input_variable(shape, name="x", **options)


def samples(*shape):
    return cntk.input_variable(shape, name="x")


def source():
    return sequence.input_variable(3, sequence_axis=cntk.Axis("source"), name="source")


def unpooled(x):
    return layers.MaxUnpooling((2, 2), strides=2)(layers.MaxPooling((2, 2), strides=2)(x), x)


def decoder(**options):
    """The attention is a part of the recurrence."""
    encoder = layers.Recurrence(layers.GRU(4), go_backwards=True)
    attention = layers.AttentionModel(5, **options)
    cell = layers.LSTM(4)

    @cntk.Function
    def model(words, history):
        encoded = encoder(words)

        @cntk.Function
        def step(h, c, x):
            return cell(h, c, cntk.splice(x, attention(encoded, h)))

        return layers.Recurrence(step)(history)

    return model(source(), steps(2))


def unfolded(**options):
    start = cntk.constant(np.array([0.5, -0.5], np.float32))
    return layers.UnfoldFrom(layers.Dense(2, cntk.tanh, input_rank=1), **options)(start, steps(3))


def declared_forward():
    before = layers.ForwardDeclaration()
    total = cntk.tanh(steps(3) + sequence.past_value(before))
    before.resolve_to(total)
    return total


def from_encoder(**options):
    h, c = layers.Fold(layers.LSTM(4), return_full_state=True)(source()).outputs
    return layers.RecurrenceFrom(layers.LSTM(4), **options)(h, c, steps(2))


MODELS = {
    "Dense": lambda: layers.Dense((2, 3), cntk.relu, init_bias=0.25)(samples(4, 5)),
    "Dense-map": lambda: layers.Dense(3, map_rank=1)(steps((2, 5))),
    "Embedding": lambda: layers.Embedding(4)(steps(9, is_sparse=True)),
    "Embedding-given": lambda: layers.Embedding(weights=np.arange(6, dtype=np.float32).reshape(3, 2))(samples(3)),
    "Convolution": lambda: layers.Convolution((3, 2), 4, activation=cntk.relu, pad=True, strides=2)(samples(2, 7, 6)),
    "Convolution-flat": lambda: layers.Convolution((3, 3), None, reduction_rank=0)(samples(6, 5)),
    "Convolution2D": lambda: layers.Convolution2D((3, 3), 4)(samples(4, 6, 6)),
    "Convolution1D": lambda: layers.Convolution1D(3, 4, reduction_rank=0)(steps(8)),
    "Convolution3D": lambda: layers.Convolution3D((2, 2, 2), 3)(samples(2, 3, 4, 3)),
    "Convolution-sequential": lambda: layers.Convolution(3, 4, sequential=True, pad=True)(steps(2)),
    "Convolution-sequential-images": lambda: layers.Convolution((2, 3), 4, sequential=True)(steps((2, 5))),
    "SequentialConvolution": lambda: layers.SequentialConvolution(3, 4, pad=True, strides=2)(steps(2)),
    "SequentialConvolution-flat": lambda: layers.SequentialConvolution((2, 2), 3, reduction_rank=0)(steps(4)),
    "ConvolutionTranspose": lambda: layers.ConvolutionTranspose((3, 3), 2, strides=2, pad=True, output_shape=(6, 8))(
        samples(3, 3, 4)
    ),
    "ConvolutionTranspose1D": lambda: layers.ConvolutionTranspose1D(3, 2, strides=2)(samples(3, 4)),
    "ConvolutionTranspose2D": lambda: layers.ConvolutionTranspose2D((2, 3), 2)(steps((3, 2, 2))),
    "ConvolutionTranspose3D": lambda: layers.ConvolutionTranspose3D((2, 2, 2), 2)(samples(3, 2, 2, 2)),
    "MaxPooling": lambda: layers.MaxPooling((3, 3), strides=2, pad=True)(samples(2, 6, 7)),
    "AveragePooling": lambda: layers.AveragePooling((3, 2), strides=2, pad=True)(steps((2, 6, 7))),
    "GlobalMaxPooling": lambda: layers.GlobalMaxPooling()(samples(2, 3, 4)),
    "GlobalAveragePooling": lambda: layers.GlobalAveragePooling()(samples(2, 3, 4)),
    "MaxUnpooling": lambda: unpooled(samples(2, 4, 6)),
    "Dropout": lambda: layers.Dropout(0.5)(steps(4)),
    "Activation": lambda: layers.Activation(cntk.softmax)(steps(4)),
    "BatchNormalization": lambda: layers.BatchNormalization(epsilon=0.5)(samples(2, 3)),
    "BatchNormalization-spatial": lambda: layers.BatchNormalization(map_rank=1, epsilon=0.5)(samples(2, 3, 4)),
    "LayerNormalization": lambda: layers.LayerNormalization(2, 0.5)(steps((2, 3))),
    "Label": lambda: layers.Label("y")(steps(2)),
    "Stabilizer": lambda: layers.Stabilizer()(steps(2)),
    "LSTM": lambda: layers.Recurrence(layers.LSTM(4, init_bias=0.1), initial_state=0.2)(steps(3)),
    "LSTM-backwards": lambda: layers.Recurrence(layers.LSTM(4), True, return_full_state=True)(steps(3)),
    "LSTM-everything": lambda: layers.Recurrence(layers.LSTM(2, 4, use_peepholes=True, enable_self_stabilization=True))(
        steps(3)
    ),
    "GRU": lambda: layers.Recurrence(layers.GRU(4, init_bias=0.1), go_backwards=True)(steps(3)),
    "RNNStep": lambda: layers.Recurrence(layers.RNNStep(4, activation=cntk.relu))(steps(3)),
    "Recurrence": lambda: layers.Recurrence(cntk.plus, initial_state=0.5)(steps((2, 2))),
    "RecurrenceFrom": from_encoder,
    "RecurrenceFrom-backwards": lambda: from_encoder(go_backwards=True),
    "Fold": lambda: layers.Fold(layers.LSTM(4))(steps(3)),
    "Fold-backwards": lambda: layers.Fold(cntk.element_max, go_backwards=True)(steps(3)),
    "UnfoldFrom": unfolded,
    "UnfoldFrom-longer": lambda: unfolded(length_increase=1.5),
    "UnfoldFrom-until": lambda: unfolded(until_predicate=lambda y: cntk.less(cntk.reduce_l2(y), 0.3)),
    "ForwardDeclaration": declared_forward,
    "Delay": lambda: layers.Sequential([tuple(layers.Delay(t, 0.5) for t in (-1, 0, 2)), cntk.splice])(steps(2)),
    "PastValueWindow": lambda: layers.PastValueWindow(4, axis=-2)(steps(3)),
    "PastValueWindow-backwards": lambda: layers.PastValueWindow(4, axis=-2, go_backwards=True)(steps(3)),
    "For": lambda: layers.For(range(2), lambda: layers.Dense(3, cntk.tanh))(samples(2)),
    "SequentialClique": lambda: layers.SequentialClique([layers.Dense(3), cntk.tanh, layers.Dense(3)])(samples(3)),
    "ResNetBlock": lambda: layers.ResNetBlock(layers.Dense(3, cntk.relu))(samples(3)),
    "AttentionModel": lambda: layers.AttentionModel(4)(source(), steps(2)),
    "AttentionModel-decoder": decoder,
    "AttentionModel-window": lambda: decoder(attention_span=3, attention_axis=-3),
}


class Layers(ExchangeTest):
    def test_no_layer_is_missing(self):
        public = {
            name
            for name, value in vars(layers).items()
            if name[0].isupper() and inspect.isfunction(value) and value.__module__.startswith("cntk.layers")
        }
        tested = {name.partition("-")[0] for name in MODELS} | {"Sequential"}
        # RNNUnit is the former name of RNNStep, and fails in CNTK 2.7. The other two are no layers.
        self.assertEqual(public - tested, {"RNNUnit", "Signature", "UntestedBranchError"})

    def test_every_layer(self):
        cntk.cntk_py.set_fixed_random_seed(1)
        for name, build in MODELS.items():
            with self.subTest(name):
                path = self.folder / f"{name}.model"
                build().save(str(path))
                self.execute(PROGRAMS.parent / "Onnx/Record", path)
                self.assert_runs_alike(path, gradients=False)
        for cell in ("LSTM", "GRU"):
            self.assertNotIn(b"Scan", (self.folder / f"{cell}.model.onnx").read_bytes(), f"ONNX has its own {cell}")
        self.assertIn(f"agrees on {len(MODELS)} models", self.execute(ONNX_PYTHON, COMPARE, self.folder))


if not ONNX_PYTHON:
    print("skipped: LOCKSTEP_ONNX_PYTHON is not set; Scripts/test sets it")
    sys.exit(77)
unittest.main()
