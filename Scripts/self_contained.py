"""Checks that each of the given sources and headers compiles by itself.

The build compiles sources in batches, in which one file can use a header that only another file includes. This script
parses each file alone, without generating code. A header that some checked file includes before anything else needs no
run of its own. A file is skipped if it compiled before with the same contents, headers, flags and compiler.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from compilation import Check, Command, commands_of, run_checks

# An include that nothing precedes except comments, blank lines and `#pragma once`.
LEADING_INCLUDE = re.compile(r'(?:(?://.*|#pragma once)?\n)*#include "(.*)"')


def leading_header(path: Path, command: Command) -> Path | None:
    """The header that is compiled by itself whenever `path` is."""
    if not (match := LEADING_INCLUDE.match(path.read_text())):
        return None
    folders = [path.parent, *(Path(flag[2:]) for flag in command if flag.startswith("-I"))]
    return next((header.resolve() for folder in folders if (header := folder / match[1]).exists()), None)


def nearest_command(header: Path, commands: dict[Path, Command]) -> Command:
    """A header is compiled with the flags of a source in its folder, or else in the nearest folder that has one."""
    sources = [source for source in commands if source.name != "Absent.cpp"] or list(commands)
    return commands[max(sources, key=lambda source: (len(os.path.commonpath([header, source])), -len(source.parts)))]


def check_of(path: Path, command: Command) -> Check:
    unit = ("-include", str(path), "-x", "c++", os.devnull) if path.suffix == ".h" else (str(path),)
    # Warnings are left to the build and to clang-tidy.
    return Check(run=(*command, "-fsyntax-only", "-w", *unit), preprocess=(*command, *unit))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a build folder in which LOCKSTEP_UNITY is off")
    parser.add_argument("files", type=Path, nargs="+", help="at least one source, and any number of headers")
    arguments = parser.parse_args()

    files = [path.resolve() for path in arguments.files]
    sources = [path for path in files if path.suffix != ".h"]
    commands = commands_of(arguments.build, sources)
    if not commands:
        parser.error("headers take their flags from a source, so name at least one source that is built")
    # Without CUDA, the headers beside the CUDA module's sources cannot be compiled either.
    unbuilt_folders = {source.parent for source in sources} - {source.parent for source in commands}
    headers = [path for path in files if path.suffix == ".h" and path.parent not in unbuilt_folders]
    commands |= {header: nearest_command(header, commands) for header in headers}

    covered = {leading_header(path, command) for path, command in commands.items()}
    checks = [check_of(path, command) for path, command in commands.items() if path not in covered]
    return run_checks("self-contained", checks)


if __name__ == "__main__":
    sys.exit(main())
