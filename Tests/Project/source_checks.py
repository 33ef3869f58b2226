"""Shows that layers.py and Scripts/self_contained.py find what they look for, on small trees of sources."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent


class TreeTest(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    def write(self, name: str, *includes: str, code: str = "") -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = [f"#include {header}" if header.startswith("<") else f'#include "{header}"' for header in includes]
        path.write_text("\n".join(["#pragma once" if path.suffix == ".h" else "", *lines, code, ""]))

    def expect(self, status: int, words: str, script: Path, *arguments: str | Path) -> None:
        environment = os.environ | {"XDG_CACHE_HOME": str(self.root / "cache")}
        command = [sys.executable, "-B", str(script), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        self.assertIn(words, result.stdout + result.stderr)


class LayerTest(TreeTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("Include/Lockstep/Api.h", "<vector>")
        self.write("Source/Low/Interface.h", "Lockstep/Api.h", "<fmt/core.h>")
        self.write("Source/Low/Left/A.h", "Low/Interface.h")
        self.write("Source/Low/Right/B.h", "Low/Left/A.h")
        self.write("Source/Low/Factory.cpp", "Low/Right/B.h", code='auto text = R"(\n#include "High/Top.h"\n)";')
        self.write("Source/High/Top.h", "Low/Interface.h")

    def expect_fault(self, words: str) -> None:
        self.expect(1, words, HERE / "layers.py", self.root, "Low", "High")

    def test_a_sound_tree_passes(self) -> None:
        self.expect(0, "", HERE / "layers.py", self.root, "Low", "High")

    def test_an_include_of_a_later_layer(self) -> None:
        for header in ("High/Top.h", "<High/Top.h>"):
            self.write("Source/Low/Up.cpp", header)
            self.expect_fault("Up.cpp includes High/Top.h, which is in a later layer")

    def test_fmt_join_needs_its_header(self) -> None:
        self.write("Source/Low/Join.cpp", "<fmt/ranges.h>", code='fmt::join(x, ",");')
        self.expect(0, "", HERE / "layers.py", self.root, "Low", "High")
        self.write("Source/Low/Join.cpp", "<fmt/format.h>", code='fmt::join(x, ",");')
        self.expect_fault("Join.cpp calls fmt::join without including <fmt/ranges.h>")

    def test_a_relative_include(self) -> None:
        self.write("Source/Low/Up.cpp", "../High/Top.h")
        self.expect_fault("which is not a path from")

    def test_a_folder_in_no_layer(self) -> None:
        self.write("Source/Stray/File.cpp")
        self.expect_fault("Source/Stray/File.cpp is in no layer")

    def test_a_public_header_with_other_includes(self) -> None:
        self.write("Include/Lockstep/Other.h", "<fmt/core.h>", "Low/Interface.h")
        self.expect_fault("includes fmt/core.h, which is not standard")
        self.expect_fault("Other.h includes Low/Interface.h")

    def test_the_rules_of_the_training_layers(self) -> None:
        layers = (HERE / "layers.py", self.root, "Low", "High", "Backends", "Training")
        self.write("Source/Backends/Backend.h")
        self.write("Source/Backends/Cpu/Updates.h")
        self.write("Source/Training/LearnerAdapter.cpp", "Backends/Backend.h", code="dynamic_cast<RuleLearner*>(x);")
        self.expect(0, "", *layers)
        self.write("Source/Training/Step.cpp", "Backends/Cpu/Updates.h", code="IsGpu(x); dynamic_cast<Learner*>(x);")
        for words in ("reaches kernels without Backend", "asks whether a device is a GPU", "downcasts a learner"):
            self.expect(1, f"Step.cpp {words}", *layers)

    def test_a_cycle_of_files(self) -> None:
        self.write("Include/Lockstep/Api.h", "Lockstep/Other.h")
        self.write("Include/Lockstep/Other.h", "Lockstep/Api.h")
        self.expect_fault("a cycle of files")

    def test_a_cycle_of_modules(self) -> None:
        self.write("Source/Low/Interface.cpp", "Low/Interface.h", "Low/Right/B.h")
        self.expect_fault("a cycle of modules")

    def test_a_cycle_of_folders(self) -> None:
        self.write("Source/Low/Left/Inner/C.cpp", "Low/Right/B.h")
        self.expect_fault("a cycle of folders")


class SelfContainedTest(TreeTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("Types.h", code="struct Type {};")
        self.write("Use.h", "Types.h", code="Type Make();")
        self.write("Main.cpp", "Types.h", "Use.h", code="Type value = Make();")
        source = str(self.root / "Main.cpp")
        command = shlex.join([os.environ.get("CXX", "c++"), "-o", "Main.o", "-c", source])
        (self.root / "compile_commands.json").write_text(json.dumps([{"file": source, "command": command}]))

    def expect_check(self, status: int, words: str) -> None:
        files = [self.root / name for name in ("Main.cpp", "Types.h", "Use.h")]
        self.expect(status, words, HERE.parent.parent / "Scripts/self_contained.py", "--build", self.root, *files)

    def test_only_a_change_is_checked_again(self) -> None:
        self.expect_check(0, "2 clean, 0 unchanged")
        self.expect_check(0, "0 clean, 2 unchanged")
        self.write("Types.h", code="struct Renamed {};")
        self.expect_check(1, "2 with findings")

    def test_a_header_that_relies_on_an_earlier_include(self) -> None:
        self.write("Use.h", code="Type Make();")
        self.expect_check(1, "Use.h")
        self.expect_check(1, "1 with findings")

    def test_a_source_that_lacks_an_include(self) -> None:
        self.write("Main.cpp", "Types.h", code="Type value = Make();")
        self.expect_check(1, "Main.cpp")


if __name__ == "__main__":
    unittest.main()
