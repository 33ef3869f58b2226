"""tutorial.py CMAKE BUILD HAS_ONNX: follows the installed Tutorial.md, and checks what it says that you will see.

A block of C++ or Python is saved under the name in its first line. A block of shell commands is run, and must print the
block of text that follows it, in which ... stands for anything. In place of the block that installs Python packages,
LOCKSTEP_TENSORBOARD and LOCKSTEP_ONNX_PYTHON name pinned ones. Without them, the test is skipped after the other steps.
"""

import json
import math
import os
import re
import shlex
import signal
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

from installed import ARGUMENTS, documents, installed, run, skip

TENSORBOARD = os.environ.get("LOCKSTEP_TENSORBOARD")
ONNX_PYTHON = os.environ.get("LOCKSTEP_ONNX_PYTHON")
DECIMAL = r"\d+\.\d+"


def shell(commands, environment):
    """Runs the commands, keeps the variables that they export in `environment`, and returns what they print."""
    output = run("bash", "-euo", "pipefail", "-c", commands + "env -0 > ~/environment", env=environment).stdout
    exported = (Path(environment["HOME"]) / "environment").read_text()
    environment.update(entry.split("=", 1) for entry in exported.split("\0") if "=" in entry)
    return output


def shows(expected, actual):
    """Whether a line is the expected one, apart from times and from rounding."""
    expected, actual = (re.sub(rf" in {DECIMAL} s$", "", line) for line in (expected, actual))
    pattern = ".*".join(f"({DECIMAL})".join(map(re.escape, re.split(DECIMAL, part))) for part in expected.split("..."))
    found = re.fullmatch(pattern, actual)
    return found and all(
        math.isclose(float(a), float(b), rel_tol=0.02)
        for a, b in zip(re.findall(DECIMAL, expected), found.groups(), strict=True)
    )


def require_shown(expected, output):
    lines = iter(output.splitlines())
    for line in expected.splitlines():
        assert line == "..." or any(shows(line, actual) for actual in lines), f"{line!r} is not in:\n{output}"


def check_tensorboard(command, printed):
    """The real TensorBoard must serve, for both runs, the graph and the numbers that the program printed."""
    arguments = [TENSORBOARD, *shlex.split(command)[1:], "--host", "127.0.0.1", "--port", "0"]
    server = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        addresses = (re.search(r" at (http://127\.0\.0\.1:\d+/)", line) for line in server.stderr)
        address = next(filter(None, addresses))[1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def get(path, **query):
            with opener.open(f"{address}data/plugin/{path}?{urllib.parse.urlencode(query)}", timeout=60) as reply:
                return reply.read().decode()

        runs = ("workers-1", "workers-3")
        deadline = time.monotonic() + 120
        while not all("test/error" in json.loads(get("scalars/tags")).get(name, {}) for name in runs):
            assert time.monotonic() < deadline, f"TensorBoard has only {get('scalars/tags')}"
            time.sleep(0.2)
        for name in runs:
            for tag, pattern in (
                ("training/loss", r"training \d+: loss (\S+)"),
                ("training/error", r"training \d+: loss \S+  error (\S+)"),
                ("test/error", r"test \d+: error (\S+)"),
            ):
                points = json.loads(get("scalars/scalars", run=name, tag=tag))
                expected = [float(number) for number in re.findall(pattern, printed)]
                assert len(points) == len(expected) == 5 and points[-1][1] == 172, (name, tag, points, expected)
                for (_, _, value), number in zip(points, expected, strict=True):
                    assert math.isclose(value, number, rel_tol=2e-3), (name, tag, points, expected)
            assert [step for _, step, _ in json.loads(get("scalars/scalars", run=name, tag="minibatch/loss"))] == [100]
            assert "BatchNormalization" in get("graphs/graph", run=name)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


with installed() as prefix:
    page = (documents(prefix) / "Documentation/Tutorial.md").read_text()
    environment = dict(os.environ, HOME=str(prefix.parent), LOCKSTEP_TIMEOUT="120")
    can_serve = ONNX_PYTHON and ARGUMENTS[0] == "ON"
    outputs = {}
    output = None
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page, flags=re.MULTILINE | re.DOTALL):
        if language in ("cpp", "python"):
            Path(text.split()[1]).write_text(text)
        elif language == "text":
            if output is not None:
                require_shown(text, output)
        elif "pip install" in text:
            if ONNX_PYTHON:
                environment["PATH"] = f"{Path(ONNX_PYTHON).parent}:{environment['PATH']}"
        elif text.startswith("tensorboard"):
            if TENSORBOARD:
                check_tensorboard(text, outputs["lockstep run"])
        elif text.startswith(("lockstep convert", "python3")) and not can_serve:
            output = None
        else:
            assert language == "sh", f"the page has a block of {language!r}"
            output = outputs[" ".join(text.split()[:2])] = shell(text, environment)

    if not (TENSORBOARD and can_serve):
        skip("the last steps need LOCKSTEP_TENSORBOARD, LOCKSTEP_ONNX_PYTHON and a build with ONNX; the others passed")
    last_error = re.findall(r"test \d+: error (\S+)", outputs["lockstep run"])[-1]
    assert f"error {last_error} on" in outputs["python3 predict.py"], outputs["python3 predict.py"]
