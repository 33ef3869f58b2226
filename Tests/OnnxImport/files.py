"""files.py LOCKSTEP: the axes of imported models, and files that must be refused. It writes the files by hand."""

import os
import resource
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LOCKSTEP = sys.argv[1]
FLOAT, INT64 = 1, 7


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *values):
    parts = []
    for value in values:
        data = value.encode() if isinstance(value, str) else value
        parts.append(varint(number << 3) + varint(data) if isinstance(data, int) else field_of_bytes(number, data))
    return b"".join(parts)


def field_of_bytes(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def port(name, shape=()):
    dims = (field(2 if isinstance(dim, str) else 1, dim) for dim in shape)
    return field(1, name) + field(2, field(1, field(1, FLOAT) + field(2, field(1, *dims))))


def floats(name, shape, *values):
    return field(1, *shape) + field(2, FLOAT) + field(8, name) + field(9, struct.pack(f"<{len(values)}f", *values))


def integers(name, *values, scalar=False):
    return (b"" if scalar else field(1, len(values))) + field(2, INT64) + field(8, name) + field(7, *values)


def external(name, shape, **entries):
    pairs = (field(1, key) + field(2, str(value)) for key, value in entries.items())
    return field(1, *shape) + field(2, FLOAT) + field(8, name) + field(13, *pairs) + field(14, 1)


def node(op, inputs, outputs, domain="", **attributes):
    encoded = (
        field(1, name) + (field(3, value) + field(20, 2) if isinstance(value, int) else field(6, value) + field(20, 5))
        for name, value in attributes.items()
    )
    names = field(1, *inputs.split()) + field(2, *outputs.split()) + field(3, "my" + op)
    return names + field(4, op) + field(5, *encoded) + field(7, domain)


def graph(nodes, initializers=(), shape=("n", 2), outputs="y"):
    inputs = field(11, port("x", shape)) if shape else b""
    return field(1, *nodes) + field(5, *initializers) + inputs + field(12, *map(port, outputs.split()))


class Files(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="modèles ")))
        self.folder = self.root / "model"
        self.folder.mkdir()
        self.path = self.folder / "a.onnx"

    def inspect(self, content, opset=17):
        if content is not None:
            self.path.write_bytes(field(1, 8) + field(2, "pytorch") + field(7, content) + field(8, field(2, opset)))
        command = [LOCKSTEP, "inspect", self.path]
        result = subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)
        self.assertLess(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, 500_000)
        return result

    def shows(self, content, *patterns):
        result = self.inspect(content)
        self.assertEqual(result.returncode, 0, result.stderr)
        for pattern in patterns:
            self.assertRegex(result.stdout, pattern)

    def refuses(self, content, message, opset=17):
        result = self.inspect(content, opset)
        self.assertGreater(result.returncode, 0, result.stdout)
        self.assertIn(str(self.path), result.stderr)
        self.assertIn(message, result.stderr)

    def test_the_first_dimension_is_the_batch(self):
        weights = [floats("w", [2], 1, 2)]
        for first in ("n", 1, 8):
            self.shows(graph([node("Mul", "x w", "y")], weights, (first, 3, 2)), r"x +\[2 x 3\] +Float +batch\n")
        self.shows(graph([node("Relu", "x", "y")], shape=(8, 3, 2)), r"x +\[2 x 3 x 8\]")

    def test_a_fixed_batch_stays_static_if_its_samples_mix(self):
        nodes = [node("Mul", "x w", "z"), node("Gather", "z i", "y")]
        stored = [floats("w", [2], 1, 2), integers("i", 3, 0)]
        self.shows(graph(nodes, stored, (4, 2)), r"x +\[2 x 4\]")
        self.refuses(graph(nodes, stored), "'myGather': it picks by index along the dimension batch")
        nodes[1] = node("ReduceSum", "z i", "y")
        stored[1] = integers("i", 0)
        self.shows(graph(nodes, stored, (4, 2)), r"x +\[2 x 4\]")

    def test_outputs_keep_their_names_and_order(self):
        nodes = [node("Relu", "x", "b"), node("Tanh", "b", "a")]
        self.shows(graph(nodes, outputs="b x a"), r"Outputs\n +b .*\n +x .*\n +a ", "myTanh +Tanh")

    def test_only_weights_become_parameters(self):
        nodes = [node("Mul", "x half", "a"), node("Add", "a mask", "b"), node("Mul", "b w", "y")]
        stored = [floats("half", [1], 0.5), floats("mask", [2], 0, float("-inf")), floats("w", [2], 1, 2)]
        self.shows(graph(nodes, stored), "Parameters: 2 in 1 tensor")

    def test_a_mask_of_zeros_and_ones_is_no_parameter(self):
        stored = [floats("attn.bias", [2, 2], 1, 0, 1, 1), floats("identity", [2, 2], 1, 0, 0, 1)]
        nodes = [node("Mul", "x attn.bias", "a"), node("MatMul", "a identity", "y")]
        self.shows(graph(nodes, stored, ("n", 2, 2)), "Parameters: 4 in 1 tensor")

    def test_a_large_constant_takes_little_memory(self):
        size = 25_000_000
        with (self.folder / "w").open("wb") as file:
            file.truncate(4 * size)
        stored = [external("Constant1", [size], location="w")]
        self.shows(graph([node("Mul", "x Constant1", "y")], stored, ("n", size)), "Parameters: 0")

    def test_weights_that_pytorch_stored_once_are_separate(self):
        nodes = [node("Identity", "w", "v"), node("Mul", "x w", "a"), node("Mul", "a v", "y")]
        self.shows(graph(nodes, [floats("w", [2], 1, 1)]), "Parameters: 4 in 2 tensors")

    def test_an_if_with_a_known_condition(self):
        branches = {
            "then_branch": graph([node("Tanh", "x", "t")], shape=(), outputs="t"),
            "else_branch": graph([node("Nonsense", "x", "e")], shape=(), outputs="e"),
        }
        self.shows(graph([node("If", "c", "y", **branches)], [integers("c", 1)]), "myTanh +Tanh")
        self.refuses(graph([node("If", "c", "y", **branches)], [integers("c", 0)]), "'myNonsense'")

    def test_each_branch_has_its_own_names(self):
        def choice(operand, result, *weights):
            branch = graph([node("Mul", f"{operand} w", "t")], [floats("w", [2], *weights)], (), "t")
            return node("If", "c", result, then_branch=branch)

        nodes = [choice("x", "a", 1, 2), choice("a", "y", 3, 4)]
        self.shows(graph(nodes, [integers("c", 1)]), "Parameters: 4 in 2 tensors")
        self.refuses(graph([nodes[0], node("Add", "a t", "y")], [integers("c", 1)]), "'t' is no input")

    def test_convert_writes_a_cntk_file(self):
        imported = self.inspect(graph([node("Mul", "x w", "y")], [floats("w", [2], 1, 2)]))
        model = self.folder / "a.model"
        subprocess.run([LOCKSTEP, "convert", self.path, model], check=True, stdout=subprocess.DEVNULL)
        self.path = model
        self.assertEqual(self.inspect(None).stdout, imported.stdout)

    def test_what_is_not_supported_names_the_node(self):
        self.refuses(graph([node("Det", "x", "y")]), "the 'Det' node 'myDet': this operator is not supported")
        self.refuses(graph([node("Relu", "x", "y", leak=1)]), "'myRelu': the attribute 'leak' is not supported")
        self.refuses(graph([node("Relu", "x x", "y")]), "'myRelu': input 1 is not supported")
        self.refuses(graph([node("Relu", "x", "z y")]), "'myRelu': output 1 is not supported")
        self.refuses(graph([node("Relu", "x", "y", domain="com.example")]), "'myRelu': the operators of the domain")
        self.refuses(graph([node("Relu", "x", "y")]), "'myRelu': opset 99 is not supported", opset=99)
        self.refuses(graph([node("Relu", "y", "y")]), "'myRelu': 'y' is no input")

    def test_damaged_files(self):
        self.refuses(None, "No such file")
        self.path.write_bytes(b"\x08\x08\x3a\x7f\0\0")
        self.refuses(None, "is not an ONNX model")
        self.refuses(graph([node("Mul", "x w", "y")], [floats("w", [1 << 40, 2], 1, 2)]), "it has 8 bytes")
        self.refuses(graph([node("Mul", "x w", "y")], [floats("w", [-2], 1, 2)]), "negative size")

    def test_limits(self):
        self.refuses(graph([node("Relu", "x", "y")], shape=[1] * 65), "more than 64 axes")
        self.refuses(graph([node("Relu", "x", "y" * 1025)], outputs="y" * 1025), "longer than 1024")
        bounds = [integers(name, value, scalar=True) for name, value in (("a", 0), ("b", 1 << 40), ("c", 1))]
        self.refuses(graph([node("Range", "a b c", "y")], bounds), "far larger than its files")
        self.refuses(graph([node("ConstantOfShape", "s", "y")], [integers("s", 1 << 40)]), "far larger than its files")
        self.refuses(graph([node("Min", "x " * 300_000, "y")]), "far larger than its files")
        copies = [node("Identity", "w", f"w{i}") for i in range(300)]
        total = node("Sum", " ".join(f"w{i}" for i in range(300)), "y")
        self.refuses(graph([*copies, total], [floats("w", [9000], *range(9000))]), "far larger than its files")
        sums = [node("Add", f"t{i} t{i}", f"t{i + 1}") for i in range(2000)]
        start = floats("Constant", [1] * 52 + [2] * 12, *[0] * 4096)
        self.refuses(graph([node("Neg", "Constant", "t0"), *sums], [start], outputs="t2000"), "far larger than its")
        nested = graph([node("Relu", "x", "y")], shape=())
        for _ in range(500):
            nested = graph([node("If", "c", "y", then_branch=nested)], [integers("c", 1)])
        self.refuses(nested, "it is damaged")

    def test_a_long_chain(self):
        nodes = [node("Relu", f"t{i}" if i else "x", f"t{i + 1}") for i in range(10000)]
        self.shows(graph(nodes, outputs="t10000"), "t10000")

    def with_weights(self, **entries):
        return graph([node("Mul", "x w", "y")], [external("w", [2], **entries)])

    def test_external_weights_in_the_folder(self):
        (self.folder / "data").mkdir()
        (self.folder / "data/w").write_bytes(struct.pack("<3f", 1, 2, 3))
        (self.folder / "link").symlink_to("data/w")
        self.shows(self.with_weights(location="data/w", offset=4, length=8), "Parameters: 2")
        self.shows(self.with_weights(location="link"), "Parameters: 2")
        self.refuses(self.with_weights(location="link", offset=5), "which has only 12")
        self.refuses(self.with_weights(location="link", offset=(1 << 64) - 4), "which has only 12")
        self.refuses(self.with_weights(location="link", offset=-1), "not a number of bytes")
        self.refuses(self.with_weights(location="link", length=12), "its shape needs 8 bytes")
        self.refuses(self.with_weights(location="absent"), "'absent' cannot be read")

    def test_external_weights_elsewhere(self):
        outside = self.root / "model2"
        outside.mkdir()
        (outside / "w").write_bytes(struct.pack("<2f", 1, 2))
        (self.folder / "file").symlink_to(outside / "w")
        (self.folder / "folder").symlink_to(outside)
        os.mkfifo(self.folder / "pipe")
        for location in (outside / "w", "../model2/w", ""):
            self.refuses(self.with_weights(location=location), "a relative path without '..'")
        for location in ("file", "folder/w"):
            self.refuses(self.with_weights(location=location), "a link out of the model's folder")
        for location in ("pipe", "."):
            self.refuses(self.with_weights(location=location), "not a regular file")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
