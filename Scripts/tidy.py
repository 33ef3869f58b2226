"""Runs clang-tidy on the given sources, and so on the project's headers that they include.

Most of the time goes into headers, so the sources of a layer are checked as one file, and so are the unit tests and the
probes. That also finds names that would clash in some batch of the build. A file is skipped if it was clean before,
with the same contents, headers, flags, settings and clang-tidy.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parent.parent
JOINED_TESTS = (("Tests", "Conformance"), ("Tests", "Unit"))


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def command_of(entry: dict[str, str]) -> tuple[str, ...]:
    """The compiler and its flags, without the source and the object."""
    words = shlex.split(entry["command"])
    return tuple(words[: words.index("-o")])


def group_of(source: Path) -> Path:
    """The folder whose sources are checked together with this one, or else itself."""
    parts = source.relative_to(ROOT).parts
    text = source.read_text()
    # The build leaves these alone too: the CUDA module, and what Highway includes once for each instruction set.
    if parts[0] == "Source":
        return source if "Cuda" in parts or "foreach_target" in text else ROOT.joinpath(*parts[:2])
    # A named namespace cannot be put into another, and names of the internals may clash with those of other tests.
    if parts[:2] not in JOINED_TESTS or re.search(r"^(namespace \w|#define BOOST_TEST_MODULE)", text, re.MULTILINE):
        return source
    return source.parent / "Internals" if "using namespace lockstep" in text else source.parent


def joined_text(sources: list[Path], folder: Path, are_tests: bool) -> str:
    """Tests are not written to be compiled together, so each gets a namespace, before which its headers are read."""
    headers: list[str] = []
    lines = []
    for number, source in enumerate(sources):
        line = f'#include "{os.path.relpath(source, folder)}" // NOLINT\n'
        if are_tests:
            for name in re.findall(r'^#include ([<"].*[>"])', source.read_text(), re.MULTILINE):
                beside = source.parent / name[1:-1]
                headers.append(f'"{os.path.relpath(beside, folder)}"' if beside.exists() else name)
            line = f"namespace source{number} {{\n{line}}}\n"
        lines.append(line)
    return "".join([*(f"#include {name} // NOLINT\n" for name in dict.fromkeys(headers)), *lines])


def units(commands: dict[Path, tuple[str, ...]], output: Path) -> dict[Path, tuple[str, ...]]:
    """Joins the sources that have the same group and flags. The largest come first, so that the cores end together."""
    groups: dict[tuple[Path, tuple[str, ...]], list[Path]] = {}
    for source, command in commands.items():
        groups.setdefault((group_of(source), command), []).append(source)
    joined = {}
    for (group, command), sources in sorted(groups.items(), key=lambda item: -len(item[1])):
        unit = sources[0]
        if len(sources) > 1:
            top, name = group.relative_to(ROOT).parts[:2]
            folder = output / name
            folder.mkdir(parents=True, exist_ok=True)
            for settings in (ROOT / top / name).glob(".clang-tidy"):
                shutil.copy(settings, folder)
            # The static analyzer looks into included sources only if the file has such a name.
            unit = folder / f"UnifiedSource-{group.name}-{unit.stem}.cpp"
            unit.write_text(joined_text(sources, folder, are_tests=top == "Tests"))
            if top == "Tests":
                command += ("-Wno-return-type",)  # In a namespace, main is a function like any other.
        joined[unit] = command
    return joined


def fingerprint(unit: Path, command: tuple[str, ...], version: str) -> str:
    """Covers all that the result depends on, but not where the checkout is."""
    rule = subprocess.run([*command, "-M", str(unit)], capture_output=True, text=True, check=True).stdout
    inputs = [Path(name) for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    inputs += [folder / ".clang-tidy" for folder in unit.parents if (folder / ".clang-tidy").exists()]
    parts = [version, *command, *(digest(path) for path in inputs)]
    return hashlib.sha256("\n".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder with compile_commands.json")
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()

    entries = {
        Path(e["file"]).resolve(): e for e in json.loads((arguments.build / "compile_commands.json").read_text())
    }
    sources = [source.resolve() for source in arguments.sources]
    if unbuilt := [str(source) for source in sources if source not in entries]:
        if any(source.parent.name == "CudaModule" for source in entries):
            sys.exit(f"no target builds {', '.join(unbuilt)}")
        print(f"skipped, because this build has no CUDA: {', '.join(unbuilt)}")
        sources = [source for source in sources if source in entries]
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout
    clean = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep" / "tidy"
    clean.mkdir(parents=True, exist_ok=True)

    commands = units({source: command_of(entries[source]) for source in sources}, arguments.build.resolve() / "tidy")

    def check(unit: Path) -> str:
        try:
            marker = clean / fingerprint(unit, commands[unit], version)
            if marker.exists():
                return "unchanged"
            command = [TIDY, "--quiet", str(unit), "--", *commands[unit][1:]]
            subprocess.run(command, capture_output=True, text=True, check=True)
        except subprocess.CalledProcessError as error:
            print(error.stdout + error.stderr, flush=True)
            return "with findings"
        marker.touch()
        return "clean"

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, commands))
    print(", ".join(f"{results.count(result)} {result}" for result in ("clean", "unchanged", "with findings")))
    return 1 if "with findings" in results else 0


if __name__ == "__main__":
    sys.exit(main())
