"""Runs clang-tidy on the given sources, and so on the project's headers that they include.

Most of the time goes into headers, so the sources of a layer are checked as one file, and so are the unit tests and the
probes. That also finds names that would clash in some batch of the build. A file is skipped if it was clean before,
with the same contents, headers, flags, settings and clang-tidy.
"""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

from compilation import ROOT, Check, Command, commands_of, run_checks

TIDY = "clang-tidy-19"
JOINED_TESTS = (("Tests", "Conformance"), ("Tests", "Unit"))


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


def units(commands: dict[Path, Command], output: Path) -> dict[Path, Command]:
    """Joins the sources that have the same group and flags. The largest come first, so that the cores end together."""
    groups: dict[tuple[Path, Command], list[Path]] = {}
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


def check_of(unit: Path, command: Command) -> Check:
    settings = tuple(path for folder in unit.parents if (path := folder / ".clang-tidy").exists())
    return Check((TIDY, "--quiet", str(unit), "--", *command[1:]), (*command, str(unit)), settings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder with compile_commands.json")
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()

    commands = units(commands_of(arguments.build, arguments.sources), arguments.build.resolve() / "tidy")
    return run_checks("tidy", [check_of(unit, command) for unit, command in commands.items()])


if __name__ == "__main__":
    sys.exit(main())
