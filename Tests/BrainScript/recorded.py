"""recorded.py CASE MPIEXEC...: compares a folder of Cases with what CNTK 2.7 logged and wrote for it.

`case.txt` gives the rank counts, each of which must give the same results, and then steps in one folder: `run: ARGS`,
`reject: ARGS`, which must fail, and `file: PATH`. An `expected` file is never edited.
"""

import math
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path

from support import CASES, CNTK

RESULT = re.compile(r"(Finished Epoch\[|Final Results:).*")
UNCOMPARED = re.compile(r"; epochTime=.*|Minibatch\[.*?\]:")
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)")


def transcript(case, steps, launcher):
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(case, Path(scratch) / case.name))
        for verb, text in steps:
            lines.append(f"> {verb}: {text}")
            if verb == "file":
                lines += (folder / text).read_text().splitlines()
                continue
            command = [*launcher, CNTK, "configFile=config.cntk", "stderr=log", *shlex.split(text)]
            status = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, check=False).returncode
            if status != {"run": 0, "reject": 1}[verb]:
                sys.exit(f"{verb}: {text}: exit status {status}")
            lines += [UNCOMPARED.sub("", match[0]) for match in RESULT.finditer((folder / "log").read_text())]
    return [" ".join(line.split()) for line in lines]


def same(want, got):
    """Text and counts must be equal, and other numbers close."""
    if NUMBER.fullmatch(want) and NUMBER.fullmatch(got) and not (want.isdigit() and got.isdigit()):
        return math.isclose(float(want), float(got), rel_tol=1e-4, abs_tol=1e-5)
    return want == got


def main(name, *mpiexec):
    case = CASES / name
    fields = [line.partition(":") for line in (case / "case.txt").read_text().splitlines()]
    (_, counts), *steps = [(verb, text.strip()) for verb, _, text in fields if verb and not verb.startswith("#")]
    expected = (case / "expected").read_text().splitlines()
    for ranks in counts.split():
        actual = transcript(case, steps, [] if ranks == "1" else [*mpiexec, ranks])
        for want, got in zip_longest(expected, actual, fillvalue="(no such line)"):
            if not all(same(*pair) for pair in zip_longest(NUMBER.split(want), NUMBER.split(got), fillvalue="")):
                sys.exit(f"with {ranks} ranks\n  expected: {want}\n  actual:   {got}")


main(*sys.argv[1:])
