"""examples.py CMAKE BUILD: each installed example is a project that finds Lockstep by itself."""

import shutil
from pathlib import Path

from installed import CMAKE, documents, installed, run

with installed() as prefix:
    examples = sorted(path.parent for path in documents(prefix).glob("Examples/*/CMakeLists.txt"))
    assert len(examples) >= 7, examples
    for example in examples:
        # A copy has no neighbours, so an example that borrows a file from another one fails.
        copy = shutil.copytree(example, Path(example.name) / "source")
        run(CMAKE, "-S", copy, "-B", example.name, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
        for source in [*copy.glob("*.cpp"), *copy.glob("*.h")]:
            assert '#include "../' not in source.read_text(), source

    for name in ("ByHand", "Speech"):
        run(CMAKE, "--build", name, "--parallel", "2")
    launch = (prefix / "bin/lockstep", "run", "workers=2", "timeout=120", "--")
    assert "the same weights on 2 workers" in run(*launch, "ByHand/by-hand").stdout
