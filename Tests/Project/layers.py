"""Checks the includes of Source/ and Include/.

- Every folder of Source/ that has C++ files is one of the layers.
- A layer includes only itself, the layers before it and the public headers.
- A public header includes only other public headers and the standard library.
- There is no include cycle between files, between modules (X.h and X.cpp count as one), or between sibling
  folders. The files directly in a folder may use its subfolders and be used by them, as an interface and a factory do.
- A file that calls fmt::join includes <fmt/ranges.h>, where fmt 11 moved it.
- The training layers reach kernels only through Backend, never ask for a GPU, and downcast learners in one file only.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

# Each file, relative to the root, with the files of the project that it includes.
Includes = dict[Path, list[Path]]


TRAINING_LAYERS = ("Gradients", "Learners", "Distributed", "Training", "Checkpoints", "Sessions")
# A pattern that the training layers must not contain, what it means, and the one file that is exempt.
TRAINING_RULES = (
    (r'#include "Backends/(?!Backend\.h)|GradientKernels::Of', "reaches kernels without Backend", ""),
    (r"\bIsGpu\b|DeviceKind::GPU", "asks whether a device is a GPU", ""),
    (r"(dynamic|static)(_pointer)?_cast<[^>]*(Learner|Optimizer|Reducer)\b", "downcasts a learner", "LearnerAdapter"),
)


def include_lines(path: Path) -> list[tuple[str, str]]:
    """The opening delimiter and the name of each include."""
    # A raw string may hold a program to be generated, with includes of its own.
    text = re.sub(r'R"(\w*)\(.*?\)\1"', "", path.read_text(), flags=re.DOTALL)
    return re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, flags=re.MULTILINE)


def cycles(kind: str, includes: Includes, groups_of: Callable[[Path, Path], tuple[Path, Path]]) -> Iterator[str]:
    """Describes the cycles among groups of files, each with its includes. `groups_of` maps both ends of an include."""
    edges: dict[Path, dict[Path, str]] = {}
    for path, included in includes.items():
        for other in included:
            user, used = groups_of(path, other)
            if user != used:
                edges.setdefault(user, {}).setdefault(used, f"{path} includes {other}")
    while True:
        try:
            TopologicalSorter(edges).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
        # Removing the reported edges lets the next round find another cycle.
        steps = [edges[group].pop(following) for group, following in pairwise(cycle)]
        yield f"a cycle of {kind}: " + ", and ".join(steps)


def sibling_folders(path: Path, other: Path) -> tuple[Path, Path]:
    """The folders in which two paths part ways. They are equal if one file's folder contains the other file."""
    for depth, (name, other_name) in enumerate(zip(path.parent.parts, other.parent.parts, strict=False), start=1):
        if name != other_name:
            return Path(*path.parts[:depth]), Path(*other.parts[:depth])
    return Path(), Path()


def faults(root: Path, layers: list[str]) -> Iterator[str]:
    files = [path for top in ("Include", "Source") for path in (root / top).rglob("*") if path.suffix in (".cpp", ".h")]
    includes: Includes = {path.relative_to(root): [] for path in sorted(files)}
    by_name = {"/".join(path.parts[1:]): path for path in includes}
    for path, included in includes.items():
        top, layer = path.parts[:2]
        if top == "Source" and layer not in layers:
            yield f"{path} is in no layer: add its folder to LOCKSTEP_LAYERS"
            continue
        for pattern, meaning, exempt in TRAINING_RULES if layer in TRAINING_LAYERS else ():
            if path.stem != exempt and re.search(pattern, (root / path).read_text()):
                yield f"{path} {meaning}"
        if "fmt::join(" in (root / path).read_text() and ("<", "fmt/ranges.h") not in include_lines(root / path):
            yield f"{path} calls fmt::join without including <fmt/ranges.h>"
        allowed = layers[: layers.index(layer) + 1] if top == "Source" else []
        for delimiter, name in include_lines(root / path):
            other = by_name.get(name)
            if other and (other.parts[0] == "Include" or other.parts[1] in allowed):
                included.append(other)
            elif other:
                yield f"{path} includes {name}, which is in a later layer"
            elif delimiter == '"':
                yield f"{path} includes {name}, which is not a path from Source/ or Include/"
            elif top == "Include" and re.search(r"[./]", name) and name not in ("stdbool.h", "stdint.h"):
                yield f"{path} includes {name}, which is not standard"

    yield from cycles("files", includes, lambda path, other: (path, other))
    yield from cycles("modules", includes, lambda path, other: (path.with_suffix(""), other.with_suffix("")))
    yield from cycles("folders", includes, sibling_folders)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("layers", nargs="+", help="the folders of Source/, from the lowest to the highest")
    arguments = parser.parse_args()
    found = list(faults(arguments.root, arguments.layers))
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()
