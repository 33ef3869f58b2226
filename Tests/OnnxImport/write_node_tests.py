"""write_node_tests.py FOLDER: writes the node tests of the onnx package, which ships only the code that makes them."""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

for case in collect_testcases():
    data = Path(sys.argv[1], case.name, "test_data_set_0")
    data.mkdir(parents=True, exist_ok=True)
    (data.parent / "model.onnx").write_bytes(case.model.SerializeToString())
    for kind, values in zip(("input", "output"), case.data_sets[0], strict=True):
        for i, value in enumerate(values):
            if isinstance(value, np.ndarray | np.generic):
                value = numpy_helper.from_array(np.asarray(value))
            if isinstance(value, TensorProto):
                (data / f"{kind}_{i}.pb").write_bytes(value.SerializeToString())
