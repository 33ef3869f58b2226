#!/usr/bin/env python3
"""Evaluates a model from Python, through the C interface and ctypes.

    python3 evaluate.py LIBRARY MODEL < samples.txt

LIBRARY is the path of liblockstep.so. The model must have one argument, whose shape is fixed. The input is numbers
between blanks, and all its samples are evaluated in one call, as a sequence or as a batch.
"""

import math
import os
import sys
from collections.abc import Sequence
from ctypes import CDLL, POINTER, Structure, byref, c_bool, c_char, c_char_p, c_float, c_int32, c_uint32, c_void_p
from typing import Any


class Status(Structure):
    _fields_ = (("value", c_int32), ("description", c_char * 4096))


class Shape(Structure):
    _fields_ = (("value", POINTER(c_uint32)), ("size", c_uint32))

    def dimensions(self) -> list[int]:
        return list(self.value[: self.size])


class Variable(Structure):
    _fields_ = (("name", c_char_p), ("shape", Shape))


class Value(Structure):
    _fields_ = (("shape", Shape), ("data", POINTER(c_float)))


def make_value(shape: Sequence[int], numbers: Sequence[float]) -> Value:
    if len(numbers) != math.prod(shape):
        raise ValueError(f"{len(numbers)} numbers do not fill the shape {list(shape)}")
    return Value(Shape((c_uint32 * len(shape))(*shape), len(shape)), (c_float * len(numbers))(*numbers))


class Model:
    """A loaded model. `arguments` and `outputs` are arrays of Variable, which stay valid until `close`."""

    def __init__(self, library: str, path: str) -> None:
        self.library = CDLL(library)
        self.handle = c_void_p()
        self.call("CNTK_LoadModel", os.fsencode(path), None, byref(self.handle))
        self.arguments = self.variables("CNTK_GetModelArgumentsInfo")
        self.outputs = self.variables("CNTK_GetModelOutputsInfo")

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name)
        function.restype = Status  # Without this, the function would write its result to an arbitrary address.
        status = function(*arguments)
        if status.value != 0:
            raise RuntimeError(status.description.decode(errors="replace"))

    def variables(self, function: str) -> Any:
        first, count = c_void_p(), c_uint32()
        self.call(function, self.handle, byref(first), byref(count))
        return (Variable * count.value).from_address(first.value or 0)

    def evaluate(self, values: Sequence[Value], reset: bool = True) -> list[list[float]]:
        """Takes a value for each argument, and returns the elements of each output."""
        count = len(self.arguments)
        if len(values) != count:
            raise ValueError(f"the model has {count} arguments, but was given {len(values)}")
        inputs = (self.arguments, (Value * count)(*values), (c_bool * count)(*[reset] * count), count)
        results = POINTER(Value)()
        self.call("CNTK_EvaluateSequence", self.handle, *inputs, self.outputs, len(self.outputs), byref(results))
        numbers = []
        for result in results[: len(self.outputs)]:
            numbers.append(result.data[: math.prod(result.shape.dimensions())])
            self.library.CNTK_CleanValue(byref(result))
        self.library.CNTK_ReleaseArray(results)
        return numbers

    def close(self) -> None:
        for variables in (self.arguments, self.outputs):
            for variable in variables:
                self.library.CNTK_CleanVariable(byref(variable))
            self.library.CNTK_ReleaseArray(variables)
        self.library.CNTK_ReleaseModel(self.handle)
        self.arguments, self.outputs, self.handle = None, None, c_void_p()


def main(library: str, path: str) -> None:
    model = Model(library, path)
    sample = model.arguments[0].shape.dimensions()
    numbers = [float(word) for word in sys.stdin.read().split()]
    results = model.evaluate([make_value([*sample, math.ceil(len(numbers) / math.prod(sample))], numbers)])
    for output, elements in zip(model.outputs, results, strict=True):
        print(f"{output.name.decode()}:", *(f"{element:g}" for element in elements))
    model.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], sys.argv[2])
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"evaluate.py: {error}")
