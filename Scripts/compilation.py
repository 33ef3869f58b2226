"""What the checks that compile C++ share: the build's commands, and a cache of the files that were clean."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The compiler and its flags, without the source and the object file.
Command = tuple[str, ...]


@dataclass(frozen=True)
class Check:
    """One run of a tool on one translation unit."""

    run: Command  # The whole command line of the tool.
    preprocess: Command  # A compiler's command line that reads the same headers.
    settings: tuple[Path, ...] = ()  # Other files that the result depends on.


def commands_of(build: Path, sources: Iterable[Path]) -> dict[Path, Command]:
    """Looks up how each source is compiled. Only a build without CUDA may lack some of the sources."""
    known: dict[Path, Command] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        known[Path(entry["file"]).resolve()] = tuple(words[: words.index("-o")])
    wanted = [source.resolve() for source in sources]
    if unbuilt := [str(source) for source in wanted if source not in known]:
        if any(source.parent.name == "CudaModule" for source in known):
            sys.exit(f"no target builds {', '.join(unbuilt)}")
        print(f"skipped, because this build has no CUDA: {', '.join(unbuilt)}")
    return {source: known[source] for source in wanted if source in known}


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@cache
def version_of(tool: str) -> str:
    return output_of(tool, "--version")


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def fingerprint(check: Check) -> str:
    """A hash of everything that the result depends on, except for the location of the checkout."""
    rule = output_of(*check.preprocess, "-M")
    inputs = [Path(name) for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    parts = [version_of(check.run[0]), *check.run, *(digest(path) for path in [*inputs, *check.settings])]
    return hashlib.sha256("\n".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def run_checks(cache_name: str, checks: Iterable[Check]) -> int:
    """Runs the checks on all cores, except those that have passed with the same inputs. Returns an exit status."""
    clean = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep" / cache_name
    clean.mkdir(parents=True, exist_ok=True)

    def run(check: Check) -> str:
        try:
            marker = clean / fingerprint(check)
            if marker.exists():
                return "unchanged"
            output_of(*check.run)
        except subprocess.CalledProcessError as error:
            print(error.stdout + error.stderr, flush=True)
            return "with findings"
        marker.touch()
        return "clean"

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(run, checks))
    print(", ".join(f"{results.count(result)} {result}" for result in ("clean", "unchanged", "with findings")))
    return 1 if "with findings" in results else 0
