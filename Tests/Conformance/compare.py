"""compare.py EXPECTED COMMAND...: runs a probe, and compares its lines of `case.field: values` with CNTK's.

A number with a point or an exponent must be close, and closer in a case with f64 in its name.
Other words must be equal.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

REAL = re.compile(r"-?\d+(\.\d+(e[-+]\d+)?|e[-+]\d+)")


def checks(text):
    lines = [line.partition(":") for line in text.splitlines() if not line.startswith("# ")]
    return [(name, values.split()) for name, _, values in lines]


def matches(name, expected, actual):
    relative, absolute = (1e-9, 1e-11) if "f64" in name.partition(".")[0] else (1e-4, 1e-5)

    def close(want, got):
        if REAL.fullmatch(want) and REAL.fullmatch(got):
            return abs(float(want) - float(got)) <= absolute + relative * abs(float(want))
        return want == got

    return len(expected) == len(actual) and all(map(close, expected, actual))


def main():
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(sys.argv[2:], capture_output=True, text=True, timeout=280, check=False, cwd=folder)
    sys.stderr.write(run.stderr)
    run.check_returncode()
    expected = dict(checks(Path(sys.argv[1]).read_text()))
    actual = dict(checks(run.stdout))
    wrong = [
        name
        for name in expected | actual
        if name not in expected or name not in actual or not matches(name, expected[name], actual[name])
    ]
    for name in wrong:
        print(f"{name}\n    expected: {expected.get(name)}\n    actual:   {actual.get(name)}")
    print(f"{len(expected)} lines expected, {len(wrong)} differ")
    return 1 if wrong or not expected else 0


if __name__ == "__main__":
    sys.exit(main())
