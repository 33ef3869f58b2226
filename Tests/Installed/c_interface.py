"""c_interface.py CMAKE BUILD MODELS: C and Python programs get the results of the C++ API, which MODELS writes."""

import math
import os
import re
import shlex
import sys
from collections import defaultdict
from pathlib import Path

from installed import ARGUMENTS, CMAKE, documents, installed, run

MISTAKES = Path(__file__).resolve().with_name("Mistakes.c")


def compile_c(source, program, standard):
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "lockstep").stdout)
    run("cc", f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror", source, *flags, "-o", program)


def require_results(command, name):
    results = defaultdict(list)
    for line in run(*command, f"{name}.model", input=Path(f"{name}.txt").read_text()).stdout.splitlines():
        output, numbers = line.split(":")
        results[output] += map(float, numbers.split())
    assert list(results) == ["classes", "hidden"], results
    for output, numbers in results.items():
        expected = [float(word) for word in Path(f"{name}.{output}").read_text().split()]
        assert all(math.isclose(a, b, abs_tol=2e-6) for a, b in zip(numbers, expected, strict=True)), (command, name)


with installed() as prefix:
    library = next(prefix.rglob("liblockstep.so"))
    os.environ["PKG_CONFIG_PATH"] = str(library.parent / "pkgconfig")
    example = documents(prefix) / "Examples/CInterface"
    run(ARGUMENTS[0])

    compile_c(MISTAKES, "mistakes", "c11")
    run("./mistakes", "recurrent.model")

    compile_c(example / "Evaluate.c", "evaluate", "c99")
    run(CMAKE, "-S", example, "-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", "built")
    for command in (["./evaluate"], ["built/evaluate"], [sys.executable, example / "evaluate.py", library]):
        for name in ("feed-forward", "recurrent"):
            require_results(command, name)
        for model, samples in (("absent.model", ""), ("recurrent.model", "1 2 3 4"), ("recurrent.model", "1 2 x")):
            refused = run(*command, model, input=samples, check=False)
            assert refused.returncode == 1 and re.search(r"^evaluate(\.py)?: ", refused.stdout, re.M), refused.stdout

    # The manual's code runs on a model of its shape.
    page = (documents(prefix) / "Documentation/CInterface.md").read_text()
    Path("manual.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    compile_c("manual.c", "manual", "c99")
    Path("recurrent.model").rename("my.model")
    printed = run("./manual").stdout.split()
    assert printed == run("./evaluate", "my.model", input="0.5 -1 2").stdout.split()[1:3], printed
