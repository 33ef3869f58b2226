"""data_tools.py LOCKSTEP DATA: `lockstep inspect` and `lockstep convert` on data files."""

import resource
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

program, data = sys.argv[1], Path(sys.argv[2])


def run(*arguments, **options):
    return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60, check=False, **options)


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


class DataTools(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="dönüş ")))

    def write(self, contents, name="train.ctf"):
        (self.folder / name).write_bytes(contents)
        return self.folder / name

    def assert_rows(self, result, status, *rows):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertLessEqual(set(rows), {" ".join(line.split()) for line in result.stdout.splitlines()})

    def test_inspects_each_format(self):
        expected = {
            "sentences.ctf": ("Format: CTF", "Sequences: 6", "w [5] sparse 16 17", "topic [1] dense 6 6"),
            "sentences.cbf": ("Format: CBF", "Sequences: 6", "words [5] sparse 16 17", "tags [2] dense 16 32"),
            "images.map": ("Format: map of images", "image [* x * x 3] dense 2 48", "label [3] sparse 2 2"),
            "images.base64": ("Format: images in base 64", "Sequences: 2", "image [4 x * x 3] dense 2 72"),
        }
        for name, rows in expected.items():
            self.assert_rows(run("inspect", data / name), 0, "No faults", *rows)

    def test_gives_the_first_fault_and_the_counts_before_it(self):
        wide = bytes(data / "wide.png")
        cases = [
            (b"|x 1 2\n|x 3 4\n|x 5 6 7\n| x\n", 2, r":3: stream 'x' has 3 values"),
            (b"|x 1 2\n|x 3,5 4\n", 1, r":2: stream 'x' has '3,5'"),
            ("|x 1\n|é 2\n".encode("latin-1"), 0, r":2: the stream name .* is not UTF-8"),
            (b"a,b\n1,2\n", 0, r":1: .*CSV"),
            ("|x 1 2\n".encode("utf-16"), 0, r":1: .*UTF-16"),
            (wide + b"\t0\nabsent.png\t1\n", 1, r":2: stream 'image' .*absent.png.*No such file"),
            ((data / "pairs.cbf").read_bytes()[:-1], 0, r": the file is cut short"),
        ]
        for contents, sequences, fault in cases:
            result = run("inspect", self.write(contents))
            self.assert_rows(result, 1, f"Sequences: {sequences} before the first fault")
            self.assertRegex(result.stderr, "train.ctf" + fault)

    def test_checks_declared_streams(self):
        result = run("inspect", "--stream", "words:sparse:4:w", data / "sentences.ctf")
        self.assertRegex(result.stderr, "sentences.ctf:2: stream 'w' has the index 4")
        self.assertEqual(run("inspect", "--stream", "w:4", data / "sentences.ctf").returncode, 2)

    def test_writes_the_bytes_that_cntks_converter_does(self):
        output = self.folder / "pairs.cbf"
        self.assert_rows(run("convert", data / "pairs.ctf", output), 0, "Sequences: 6", "source [1] dense 12 12")
        self.assertEqual(output.read_bytes(), (data / "pairs.cbf").read_bytes())

    def test_converts_declared_streams_from_a_pipe(self):
        output = self.folder / "out.cbf"
        options = ("--stream", "words:sparse:900:w", "--stream", "topic:dense:1", "--chunk-bytes", "50")
        result = run("convert", *options, "/dev/stdin", output, input=(data / "sentences.ctf").read_text())
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assert_rows(run("inspect", output), 0, "words [900] sparse 16 17", "topic [1] dense 6 6")

    def test_warns_of_an_inferred_sparse_dimension(self):
        self.assertIn("'w' gets the dimension 5", run("convert", data / "sentences.ctf", self.folder / "out").stderr)

    def test_a_failure_loses_nothing(self):
        good, bad = self.write(b"|x 1 2\n" * 50), self.write(b"|x 1\n|x nan\n", "bad.ctf")
        old = self.write((data / "pairs.cbf").read_bytes(), "old.cbf")
        (self.folder / "link").symlink_to(good)
        before = {path: path.read_bytes() for path in self.folder.iterdir()}
        for result, cause in [
            (run("convert", bad, old), "bad.ctf:2: stream 'x' has 'nan'"),
            (run("convert", good, good), "would replace the input"),
            (run("convert", good, self.folder / "link"), "would replace the input"),
            (run("convert", good, bad), "would replace a file that is not CBF"),
            (run("convert", data / "pairs.cbf", good), "a CBF file already"),
            (run("convert", good, old, "--chunk-bytes", "0"), "a chunk must have"),
            (run("convert", good, old, preexec_fn=limit_file_size), "File too large"),
        ]:
            self.assertEqual(result.returncode, 1)
            self.assertIn(cause, result.stderr)
        self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, before)


unittest.main(argv=sys.argv[:1])
