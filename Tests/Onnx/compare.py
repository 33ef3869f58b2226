"""compare.py FOLDER: holds ONNX Runtime's results for each NAME.onnx to those that Recording.h wrote to NAME.runs."""

import json
import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

# ONNX Runtime has these only for floats, so a model in double that has one of them is only as exact as a float.
IN_FLOAT = {"Conv", "ConvTranspose", "AveragePool", "MaxRoiPool", "LSTM", "GRU", "RNN", "Erf"}
IN_FLOAT |= {"Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh"}


@dataclass
class Recorded:
    name: str
    axes: int
    lengths: list[int]
    data: np.ndarray  # sequences x steps x the static axes, whatever the dynamic axes are

    def for_onnx(self, extra_steps=0):
        """Has NaN for padding."""
        if self.axes < 2:
            return self.data[:, 0] if self.axes == 1 else self.data[0, 0, ...]
        sequences, steps, *sample = self.data.shape
        padded = np.full([sequences, steps + extra_steps, *sample], np.nan, self.data.dtype)
        for i, length in enumerate(self.lengths):
            padded[i, :length] = self.data[i, :length]
        return padded

    def only(self, i):
        if self.axes == 0:
            return self
        return replace(self, lengths=self.lengths[i : i + 1], data=self.data[i : i + 1, : self.lengths[i]])


def read_runs(path):
    def read(file):
        header = json.loads(file.readline())
        data = np.frombuffer(file.read(math.prod(header["shape"]) * header["bytes"]), f"f{header['bytes']}")
        return Recorded(header["name"], header["axes"], header["lengths"], data.reshape(header["shape"]))

    with path.open("rb") as file:
        while counts := file.readline().split():
            yield [[read(file) for _ in range(int(count))] for count in counts]


def open_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def operators_of(graph):
    """Includes those in the bodies of loops."""
    bodies = [attribute.g for node in graph.node for attribute in node.attribute if attribute.name == "body"]
    return [node.op_type for node in graph.node] + [op for body in bodies for op in operators_of(body)]


def assert_close(actual, expected, tolerance):
    assert actual.dtype == expected.data.dtype, f"{expected.name} is {actual.dtype}"
    wanted = expected.for_onnx()
    if expected.axes == 2:
        for i, length in enumerate(expected.lengths):
            assert not actual[i, length:].any(), f"the padding of {expected.name} is not zero"
            wanted[i, length:] = 0
        steps = max(expected.lengths)
        actual, wanted = actual[:, :steps], wanted[:, :steps]
    assert actual.shape == wanted.shape, f"{expected.name} has the shape {actual.shape} and not {wanted.shape}"
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.01)
    np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * scale, err_msg=expected.name)


def run(session, inputs, extra_steps=0, with_lengths=True):
    feed = {}
    for port, x in zip(session.get_inputs(), inputs, strict=True):
        assert port.name.startswith(x.name), f"the input {x.name} is called {port.name}"
        feed[port.name] = x.for_onnx(extra_steps)
        if x.axes == 2 and with_lengths:
            stem = port.shape[1].removesuffix("steps") + "lengths"
            (name,) = (other.name for other in session.get_overridable_initializers() if other.name.startswith(stem))
            feed[name] = np.array(x.lengths, np.int64)
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, feed), strict=True))


def compare(path, runs, outputs=None, is_per_sequence=True):
    """`outputs` names those that the file has, if it has only some of the recorded ones."""
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path, load_external_data=False)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    has_floats = bool(IN_FLOAT.intersection(operators_of(model.graph)))
    session = open_session(path)
    ports = session.get_outputs()

    def check(results, expected):
        for port, y in zip(ports, expected, strict=False):
            assert port.name.startswith(y.name), f"the output {y.name} is called {port.name}"
            assert_close(results[port.name], y, 3e-5 if has_floats or y.data.dtype == np.float32 else 1e-10)
            assert list(results.get(port.name + "_lengths", y.lengths)) == y.lengths
        assert all(port.name.endswith("_lengths") for port in ports[len(expected) :])

    all_runs = list(read_runs(runs))
    assert all_runs
    for inputs, expected in all_runs:
        if outputs:
            expected = [{y.name: y for y in expected}[name] for name in outputs]
            inputs = [{x.name: x for x in inputs}[port.name] for port in session.get_inputs()]
        assert len(ports) >= len(expected)
        check(run(session, inputs), expected)
        check(run(session, inputs, extra_steps=2), expected)
        if all(min(x.lengths) == x.data.shape[1] for x in inputs):
            check(run(session, inputs, with_lengths=False), expected)

        # A sequence by itself needs no lengths. Its results are the same unless they are for the whole minibatch, or
        # have been unpacked to its longest sequence.
        is_fixed = all(y.axes and None not in port.shape[y.axes :] for port, y in zip(ports, expected, strict=False))
        if is_per_sequence and is_fixed and inputs:
            for i in range(min(len(expected[0].lengths), 3)):
                if all(y.lengths[i] for y in expected):  # A convolution needs one sequence that fills its window.
                    check(run(session, [x.only(i) for x in inputs], with_lengths=False), [y.only(i) for y in expected])


def compare_folder(folder, across_sequences=()):
    """Returns the number of models. In those of `across_sequences`, a sequence's results depend on the others."""
    paths = sorted(Path(folder).glob("*.onnx"))
    failures = []
    for path in paths:
        try:
            compare(path, path.with_suffix(".runs"), is_per_sequence=path.stem not in across_sequences)
        except Exception as error:
            failures.append(f"{path.stem}: {error}")
    assert not failures, f"{len(failures)} of {len(paths)} models differ:\n" + "\n".join(failures)
    return len(paths)


if __name__ == "__main__":
    count = compare_folder(sys.argv[1])
    print(f"ONNX Runtime agrees on {count} models")
    sys.exit(0 if count else 1)
