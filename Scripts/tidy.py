"""Runs clang-tidy on the given sources, and so on the project's headers that they include.

A source is skipped if it was clean before, with the same contents, headers, flags, settings and clang-tidy.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parent.parent


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def fingerprint(source: Path, entry: dict[str, str], version: str) -> str:
    """Covers all that the result depends on, but not where the checkout is."""
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    rule = subprocess.run([*command, "-M"], cwd=entry["directory"], capture_output=True, text=True, check=True).stdout
    inputs = [Path(entry["directory"], name) for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    inputs += [folder / ".clang-tidy" for folder in source.parents if (folder / ".clang-tidy").exists()]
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

    def check(source: Path) -> str:
        try:
            marker = clean / fingerprint(source, entries[source], version)
            if marker.exists():
                return "unchanged"
            command = [TIDY, "--quiet", "-p", str(arguments.build), str(source)]
            subprocess.run(command, capture_output=True, text=True, check=True)
        except subprocess.CalledProcessError as error:
            print(error.stdout + error.stderr, flush=True)
            return "with findings"
        marker.touch()
        return "clean"

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, sources))
    print(", ".join(f"{results.count(result)} {result}" for result in ("clean", "unchanged", "with findings")))
    return 1 if "with findings" in results else 0


if __name__ == "__main__":
    sys.exit(main())
