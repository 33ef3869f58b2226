"""cases.py ONNX_CASES debian|newest|samples: no case may be wrong, and enough must pass.

`debian` runs the tests in libonnx-testdata, and `newest` those of the onnx package that LOCKSTEP_ONNX_PYTHON has.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
MANUAL = (HERE.parents[1] / "Documentation/OnnxImport.md").read_text()
DEBIAN = Path("/usr/share/libonnx-testdata/data")
# These expect the masks of NumPy's generator, and a pass in training mode.
RANDOM = re.compile(r"test_training_dropout(_default)?(_mask)?$")
program, suite = sys.argv[1:]


def skip(reason):
    print("skipped:", reason)
    sys.exit(77)


def run(paths):
    """Returns a row for each form of each case: name, form, operators, outcome and details."""
    paths = sorted(path for path in paths if not RANDOM.match(path.name))
    output = subprocess.run([program, *paths], stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line.split("\t") for line in output.splitlines()]
    assert {row[0] for row in rows} == {path.name for path in paths}
    wrong = [row for row in rows if row[3] == "wrong"]
    assert not wrong, "\n".join(map(str, wrong))
    return rows


def check_node_tests(folder, title):
    listed = set(", ".join(re.findall(r"\| (\w+(?:, \w+)+) \|\n", MANUAL)).split(", "))
    rows = run(folder.iterdir())
    passed = [row for row in rows if row[3] == "passed"]
    names = {row[0] for row in passed}
    relevant = {row[0]: row[4] for row in rows if set(row[2].split()) <= listed and row[1] != "free batch"}
    for name in sorted(relevant.keys() - names):
        print(name, "is refused:", relevant[name].split(": ", 1)[1])
    print(f"{len(names)} pass, of {len(relevant)} with listed operators and {len({row[0] for row in rows})} in all")
    covered = {operator for row in passed for operator in row[2].split()}
    assert covered <= listed, f"the manual does not list {covered - listed}"
    assert len(names) >= int(re.search(rf"\| {title}.* \| ([\d,]+) \| \d+ \|\n", MANUAL)[1].replace(",", ""))
    return listed - covered


if suite == "samples":
    for name, _, _, outcome, details in run((HERE / "Samples").glob("*.onnx")):
        assert outcome == "passed", f"{name}: {details}"
        assert ("[*, #]" if "steps" in name else "[#]") in details, f"{name}: {details}"
elif suite == "debian":
    if not DEBIAN.is_dir():
        skip("libonnx-testdata is not installed")
    check_node_tests(DEBIAN / "node", "Debian")
    run([*DEBIAN.glob("pytorch-*/*"), *DEBIAN.glob("simple/*")])
else:
    python = os.environ.get("LOCKSTEP_ONNX_PYTHON") or skip("LOCKSTEP_ONNX_PYTHON is not set")
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([python, "-W", "ignore", HERE / "write_node_tests.py", scratch], check=True)
        untested = check_node_tests(Path(scratch), "PyPI")
    assert not untested, f"no test passes with {untested}"
