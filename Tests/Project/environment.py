"""environment.py ROOT: Documentation/Environment.md lists exactly the LOCKSTEP_* variables and options that exist."""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])
page = (root / "Documentation/Environment.md").read_text()


def listed(heading):
    """The names in the first column of the table under that heading."""
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"^\| `(LOCKSTEP_\w+)` \|", section, flags=re.MULTILINE))


def found(pattern, paths):
    return {name for path in paths for name in re.findall(pattern, path.read_text())}


# The code names a variable by a string literal that holds nothing else, which no macro or message does.
sources = [path for path in root.glob("Source/**/*") if path.suffix in (".cpp", ".h")]
variables = found(r'"(LOCKSTEP_\w+)"', sources)
options = found(
    r"(?:option|if)\((LOCKSTEP_(?!HAS_|MPI )\w+)[ )]", [root / "CMakeLists.txt", root / "Tests/CMakeLists.txt"]
)
parts = found(r"\nlockstep_optional_part\((\w+) ", [root / "Source/OptionalParts.cmake"])
options |= {f"LOCKSTEP_{part}" for part in parts}

faults = []
for heading, used in (("Variables", variables), ("CMake options", options)):
    faults += [f"{name} is missing from '{heading}' in Environment.md" for name in sorted(used - listed(heading))]
    faults += [f"Environment.md lists {name}, which nothing uses" for name in sorted(listed(heading) - used)]
sys.exit("\n".join(faults) or 0)
