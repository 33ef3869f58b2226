"""inspection.py LOCKSTEP MODELS: `lockstep inspect` on the models that CNTK saved."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

program, models = sys.argv[1], Path(sys.argv[2])


def inspect(*arguments):
    return subprocess.run([program, "inspect", *arguments], capture_output=True, text=True, timeout=60, check=False)


def rows(*arguments):
    return [line.split() for line in inspect(*arguments).stdout.splitlines()]


def drawn_texts(model):
    if not shutil.which("dot"):
        raise unittest.SkipTest("Graphviz is not installed")
    drawing = inspect("--dot", model).stdout
    svg = subprocess.run(["dot", "-Tsvg"], input=drawing, capture_output=True, text=True, timeout=60, check=True)
    return [text.text for text in ElementTree.fromstring(svg.stdout).iter("{http://www.w3.org/2000/svg}text")]


class Inspect(unittest.TestCase):
    def test_draws_a_recurrence(self) -> None:
        self.assertEqual(inspect("--dot", models / "recurrent.model").stdout.count("->"), 10)

    def test_lists_inputs_outputs_layers_and_counts(self):
        lines = rows(models / "dense.model")
        self.assertIn(["x", "[3]", "Float", "batch"], lines)
        self.assertIn(["y", "[3]", "Float", "batch"], lines)
        self.assertLess(lines.index(["product", "Times", "[2]", "6"]), lines.index(["sum", "Plus", "[2]", "2"]))
        self.assertIn(["Parameters:", "14", "in", "3", "tensors"], lines)

    def test_counts_shared_weights_once_and_expands_blocks(self):
        lines = rows(models / "block.model")
        self.assertIn(["y", "Residual", "[2]", "shared"], lines)
        self.assertIn(["Parameters:", "4", "in", "1", "tensor"], lines)
        self.assertIn(["second_product", "Times", "[2]", "shared"], rows("--expand", models / "block.model"))

    def test_needs_no_user_function(self):
        self.assertIn(["scaled", "Scaled", "[???]"], rows(models / "user.model"))
        self.assertIn(["scaled", "Scaled", "[???]"], rows("--expand", models / "user.model"))

    def test_graphviz_reads_the_drawing(self):
        self.assertLessEqual({"Convolution", "maps", "k", "[3 x 3 x 1 x 2]"}, set(drawn_texts(models / "image.model")))

    def test_a_name_stays_text(self):
        with tempfile.TemporaryDirectory() as folder:
            odd = Path(folder, "odd näme.model")
            renamed = (models / "dense.model").read_bytes().replace(b"centered", b'"];\\N\n\x1b<')
            odd.write_bytes(renamed.replace(b"hidden", b"&lt;\xc3\xa9"))
            self.assertLessEqual({'"];\\N\\x0a\\x1b<', "&lt;é"}, set(drawn_texts(odd)))
            self.assertNotIn("\x1b", inspect(odd).stdout)

    def test_names_a_bad_file_and_the_cause(self):
        causes = {"points.ctf": "not a CNTK V2 file", "absent": "No such file", "adam.checkpoint.ckp": "without .ckp"}
        for name, cause in causes.items():
            result = inspect(*(["--dot"] if name.endswith(".ctf") else []), models / name)
            self.assertEqual((result.returncode, result.stdout), (1, ""))
            self.assertRegex(result.stderr, f"{name}.*{cause}")


unittest.main(argv=sys.argv[:1])
