"""inference.py BUILD [CNTK_LIBRARY]: times one evaluation on one thread, in Lockstep, CNTK and ONNX Runtime.

Run it with a Python that has ONNX Runtime, after building the target inference-benchmark. CNTK_LIBRARY is the path of
libCntk.Core-2.7.so. The three are called from Python with buffers that are made once, and must agree on the result.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
from ctypes import POINTER, byref, c_bool
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "Examples/CInterface"))
from evaluate import Model, Value, make_value


def microseconds(call):
    timer = timeit.Timer(call, timer=time.process_time)
    call()
    calls = math.ceil(0.02 / (timer.timeit(3) / 3))
    return min(timer.repeat(5, calls)) / calls * 1e6


def time_c_interface(library, name, samples):
    model = Model(library, f"{name}.model")
    shape = [*model.arguments[0].shape.dimensions(), int(samples)]
    value = make_value(shape, [0.5] * math.prod(shape))
    (result,) = model.evaluate([value])
    results = POINTER(Value)()
    arguments = (model.handle, model.arguments, byref(value), byref(c_bool(True)), 1, model.outputs, 1, byref(results))
    return microseconds(lambda: model.call("CNTK_EvaluateSequence", *arguments)), result


def time_onnx_runtime(name, samples):
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(f"{name}.onnx", options)
    _, *rest = session.get_inputs()[0].shape
    feed = {"x": np.full([1, *(size if isinstance(size, int) else int(samples) for size in rest)], 0.5, np.float32)}
    return microseconds(lambda: session.run(None, feed)), session.run(None, feed)[0].ravel().tolist()


def output_of(*command, **variables):
    environment = dict(os.environ, OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="-1", **variables)
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def main(build, cntk=None):
    script, build = Path(__file__).resolve(), Path(build).resolve()
    libraries = [build / "Source/liblockstep.so", *([Path(cntk).resolve()] if cntk else [])]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(
            "microseconds of CPU time: model, C++, C, and from Python: Lockstep,", "CNTK," * bool(cntk), "ONNX Runtime"
        )
        for line in output_of(build / "Tests/Benchmarks/inference-benchmark").splitlines():
            name, samples, *native = line.split()
            # Each library gets a process of its own, because they export the same names.
            command = (sys.executable, script, "--library")
            runs = [
                json.loads(output_of(*command, library, name, samples, LD_LIBRARY_PATH=str(library.parent)))
                for library in libraries
            ]
            output_of(build / "Source/Tools/lockstep", "convert", f"{name}.model", f"{name}.onnx")
            runs.append(time_onnx_runtime(name, samples))
            for _, result in runs:
                assert all(math.isclose(a, b, rel_tol=1e-3) for a, b in zip(result, runs[0][1], strict=True)), name
            print(f"{name:14}", *(f"{float(figure):10.1f}" for figure in [*native, *(run[0] for run in runs)]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--library"]:
        print(json.dumps(time_c_interface(*sys.argv[2:])))
    elif len(sys.argv) in (2, 3):
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
