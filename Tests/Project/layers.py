"""layers.py ROOT LAYER...: a layer includes only itself and those before it, and Include/ nothing but itself."""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])
layers = sys.argv[2:]
faults = []
for path in [*root.glob("Source/**/*"), *root.glob("Include/**/*")]:
    if path.suffix not in (".cpp", ".h"):
        continue
    top, layer, *_ = path.relative_to(root).parts
    allowed = ["Lockstep", *layers[: layers.index(layer) + 1]] if top == "Source" else ["Lockstep"]
    # A raw string may hold a program to be generated, with includes of its own.
    text = re.sub(r'R"(\w*)\(.*?\)\1"', "", path.read_text(), flags=re.DOTALL)
    faults += [
        f"{path} includes {name}" for name in re.findall(r'#include "(.*)"', text) if name.split("/")[0] not in allowed
    ]
    if top == "Include":
        faults += [
            f"{path} includes {name}, which is not standard" for name in re.findall(r"#include <(.*[./].*)>", text)
        ]
sys.exit("\n".join(faults) or 0)
