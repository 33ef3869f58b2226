"""sessions.py SUITE SESSIONS MPIEXEC...: checkpoints under faults, resuming, the progress printer and event files."""

import collections
import contextlib
import io
import itertools
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import typing
import unittest
import unittest.mock
import zlib
from pathlib import Path

SUITE, PROGRAM, *MPIEXEC = sys.argv[1:]
NO_FAULT = ("kill", 10**9)


def command(words, ranks):
    launcher = [*MPIEXEC, str(ranks)] if ranks else []
    return ["timeout", "--foreground", "--kill-after=5", "60", *launcher, PROGRAM, *map(str, words)]


def run(*words, ranks=None):
    return subprocess.run(command(words, ranks), stdin=subprocess.DEVNULL, capture_output=True, text=True)


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.data = self.folder / "data.ctf"
        self.data.write_text("".join(f"|x {i % 3} {i % 5 / 4} {-i / 8} |y {i % 2} {i / 16}\n" for i in range(13)))

    def output(self, *words, ranks=None):
        job = run(*words, ranks=ranks)
        self.assertEqual(job.returncode, 0, job.stderr)
        return job.stdout


class Faults(InFolder):
    restored: typing.ClassVar = {}  # A cache, because many faults leave the same files.

    def copy(self, original):
        copy = Path(tempfile.mkdtemp(dir=self.folder)) / "checkpoints"
        if original.parent.exists():
            shutil.copytree(original.parent, copy)
        return copy / original.name

    @staticmethod
    def files(checkpoint):
        return sorted(file.name for file in checkpoint.parent.glob("*"))

    def saved(self):
        checkpoint = self.folder / "first" / "model"
        self.assertEqual(self.output("save", checkpoint, 1, *NO_FAULT), "saved\n")
        return checkpoint

    def steps_in(self, checkpoint, fault=NO_FAULT):
        """Checks that all parts of the checkpoint are complete and from the same step, and returns that step."""
        contents = (fault, frozenset((file.name, file.read_bytes()) for file in checkpoint.parent.iterdir()))
        if contents in self.restored:
            return self.restored[contents]
        copy = self.copy(checkpoint)
        _, model, learner, external = self.output("restore", copy, *fault).split()
        self.assertEqual((learner, external), (model, model))
        if fault == NO_FAULT:
            self.assertNotIn("model.ckp.committed", self.files(copy))
        return self.restored.setdefault(contents, int(model))

    def each_fault(self, original, fault, *words):
        """Yields the checkpoint and output after a fault at each file operation in turn, and last without a fault."""
        for healthy in itertools.count():
            checkpoint = self.copy(original)
            job = run(words[0], checkpoint, *words[1:], fault, healthy)
            self.assertIn(job.returncode, (0, -9, 137) if fault == "kill" else (0,), job.stderr)
            yield checkpoint, job.stdout
            if job.returncode == 0 and not job.stdout.startswith("struck"):
                return

    def assert_switches_once(self, steps, old, new):
        self.assertGreater(len(steps), 10, "the faults do not reach the library's file operations")
        self.assertEqual((steps, set(steps)), (sorted(steps), {old, new}))

    def test_a_kill_leaves_the_old_checkpoint_or_the_new_and_so_does_a_second(self):
        left = [checkpoint for checkpoint, _ in self.each_fault(self.saved(), "kill", "save", 2)]
        self.assert_switches_once([self.steps_in(checkpoint) for checkpoint in left], 1, 2)
        self.assertTrue(all(checkpoint.exists() for checkpoint in left))

        unfinished = {len(self.files(each)): each for each in left if "model.ckp.committed" in self.files(each)}
        self.assertEqual(len(unfinished), 2)
        for interrupted in unfinished.values():
            self.assertEqual(self.steps_in(interrupted, ("full", 0)), 2)
            self.assertEqual({self.steps_in(each) for each, _ in self.each_fault(interrupted, "kill", "restore")}, {2})
            steps = [self.steps_in(each) for each, _ in self.each_fault(interrupted, "kill", "save", 3)]
            self.assert_switches_once(steps, 2, 3)

    def test_a_kill_in_the_first_save_leaves_no_checkpoint_or_a_whole_one(self):
        steps = [
            self.steps_in(checkpoint) if {"model", "model.ckp.committed"} & set(self.files(checkpoint)) else 0
            for checkpoint, _ in self.each_fault(self.folder / "absent" / "model", "kill", "save", 1)
        ]
        self.assert_switches_once(steps, 0, 1)

    def test_a_full_disk_is_reported_and_loses_nothing(self):
        original = self.saved()
        for fault in ("full", "once"):
            steps = []
            for checkpoint, outcome in self.each_fault(original, fault, "save", 2):
                steps.append(self.steps_in(checkpoint))
                if steps[-1] == 1:
                    self.assertRegex(outcome, "No space left")
                    self.assertIn(str(checkpoint.parent), outcome)
                    self.assertEqual(self.files(checkpoint), ["model", "model.ckp"])
            self.assert_switches_once(steps, 1, 2)

    def test_every_rank_hears_of_a_failed_save(self):
        lines = self.output("save", self.saved(), 2, "full", 2, ranks=3).splitlines()
        self.assertEqual([line for line in lines if "No space left" not in line], [])
        self.assertEqual(sum("SaveCheckpoint failed on rank 0" in line for line in lines), 2)


class Resuming(InFolder):
    def train(self, name, samples, ranks, seed=0):
        """Returns, for each rank, the rank, its own statistic, the minibatch count and the weights."""
        lines = self.output("train", self.data, self.folder / name, samples, seed, ranks=ranks).splitlines()
        return sorted(map(json.loads, lines))

    def assert_close(self, actual, expected):
        for got, wanted in zip(actual, expected, strict=True):
            self.assertAlmostEqual(got, wanted, delta=1e-11)

    def test_a_resume_has_the_bits_of_the_unbroken_run(self):
        for ranks in (None, 3):
            unbroken = self.train(f"unbroken{ranks}", 50, ranks)
            self.assertEqual(len({rank[1] for rank in unbroken}), ranks or 1)
            self.train(f"broken{ranks}", 6, ranks)
            self.train(f"broken{ranks}", 20, ranks, seed=7)
            self.assertEqual(self.train(f"broken{ranks}", 50, ranks, seed=8), unbroken)

    def test_a_resume_at_another_rank_count_trains_the_same_model(self):
        self.train("broken", 6, 2)
        self.train("broken", 20, 3, seed=7)
        self.assert_close(self.train("broken", 50, None, seed=8)[0][2:], self.train("unbroken", 50, None)[0][2:])

    def test_a_session_finds_a_numbered_checkpoint_whose_commit_was_interrupted(self):
        self.output("train", self.data, self.folder / "run", 110, 0, "keep-all")
        for name in ("run", "run.ckp"):
            (self.folder / name).unlink()
        (self.folder / "run10").rename(self.folder / "run10.saving")
        (self.folder / "run10.ckp").rename(self.folder / "run10.ckp.committed")
        (self.folder / "run11.ckp.saving").write_text("half")
        self.assertIn("run10 after 110 samples", run("train", self.data, self.folder / "run", 110, 8).stderr)
        self.assertEqual(self.train("run", 150, None, seed=8), self.train("unbroken", 150, None))

    def test_the_saved_sample_of_every_addition_to_the_format_still_resumes(self):
        # The sample files were written by `train DATA extensions-1 20 0` on two ranks.
        shutil.copytree(Path(__file__).parent / "Samples", self.folder, dirs_exist_ok=True)
        saved = b"".join(file.read_bytes() for file in self.folder.glob("extensions-1*"))
        for key in (b"sample_positions", b"constants", b"counts", b"rule_state"):
            self.assertIn(b"lockstep_" + key, saved)
        for resumed, unbroken in zip(
            self.train("extensions-1", 50, 2, seed=8), self.train("unbroken", 50, 2), strict=True
        ):
            self.assert_close(resumed, unbroken)

    def test_the_saved_sample_with_checksums_still_resumes(self):
        # The sample files were written by `train DATA sealed-1 20 0` on two ranks.
        shutil.copytree(Path(__file__).parent / "Samples", self.folder, dirs_exist_ok=True)
        for key in (b"seal", b"session"):
            self.assertIn(b"lockstep_" + key, (self.folder / "sealed-1.ckp").read_bytes())
        for resumed, unbroken in zip(self.train("sealed-1", 50, 2, seed=8), self.train("unbroken", 50, 2), strict=True):
            self.assert_close(resumed, unbroken)


class Memory(InFolder):
    def test_saving_and_restoring_take_little_more_than_training(self):
        for ranks, shards, shares in ((None, 0, 1), (3, 0, 1), (3, 1, 0)):
            with (
                self.subTest(ranks=ranks, shards=shards),
                unittest.mock.patch.dict(os.environ, LOCKSTEP_SHARED_MEMORY=str(shares)),
            ):
                words = ("memory", self.folder / f"model-{ranks}-{shards}", shards)
                saving, resuming = (
                    sorted(map(json.loads, self.output(*words, ranks=ranks).splitlines())) for _ in range(2)
                )
                for (_, training, saved, weights), (_, _, resumed, again) in zip(saving, resuming, strict=True):
                    self.assertLess(max(saved, resumed), 1.25 * training)
                    self.assertEqual(again, weights)


class Progress(InFolder):
    def on_terminal(self, ranks):
        reader, writer = pty.openpty()
        words = ("progress", self.data, self.folder / f"model{ranks}", 20)
        terminal = os.environ | {"TERM": "xterm"}
        with subprocess.Popen(command(words, ranks), stdin=subprocess.DEVNULL, stdout=writer, env=terminal) as job:
            os.close(writer)
            shown = b""
            # The output ends with EIO.
            with os.fdopen(reader, "rb", buffering=0) as screen, contextlib.suppress(OSError):
                while piece := screen.read(4096):
                    shown += piece
        self.assertEqual(job.returncode, 0)
        return shown.decode()

    def test_a_log_gets_plain_lines_from_rank_0(self):
        logs = [
            self.output("progress", self.data, self.folder / f"model{ranks}", 20, ranks=ranks) for ranks in (None, 2)
        ]
        figures = r"  loss [\d.]+  error [\d.]+"
        speed = r"  [\d.]+ samples/s  \d+ s left"
        summary = rf":{figures[1:]}  10 samples in [\d.]+ s"
        for log in logs:
            self.assertRegex(
                log,
                rf"\A 25%{figures}\n 50%{figures}{speed}\ntraining 1{summary}\n 75%{figures}{speed}\n"
                rf"100%{figures}{speed}\ntraining 2{summary}\ntest 1: error [\d.]+  13 samples\n\Z",
            )
        self.assertEqual(*(re.findall(r"loss \S+", log) for log in logs))

    def test_a_resumed_run_goes_on_from_its_percentage(self):
        self.output("progress", self.data, self.folder / "model", 10)
        self.assertRegex(self.output("progress", self.data, self.folder / "model", 20), r"\A 75%")

    def test_a_terminal_gets_a_bar_that_is_redrawn(self):
        for ranks in (None, 2):
            shown = self.on_terminal(ranks)
            self.assertEqual(shown.count(" 25% [###..........]"), 1, shown)
            self.assertRegex(shown, r" 25% [^\n]*\r\x1b\[K 50% ")
            left = [line.rstrip("\r").rpartition("\x1b[K")[2] for line in shown.split("\n")]
            self.assertEqual([line[:6] for line in left], ["traini", "100% [", "traini", "test 1", ""])
            self.assertLess(max(map(len, left)), 80)


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def fields(message):
    """Returns the values of each field number in a protobuf message."""
    stream, found = io.BytesIO(message), collections.defaultdict(list)

    def varint():
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte - 128 + (varint() << 7)

    while stream.tell() < len(message):
        number, kind = divmod(varint(), 8)
        found[number].append(varint() if kind == 0 else stream.read({1: 8, 5: 4}.get(kind) or varint()))
    return found


class Events(InFolder):
    def events(self, file):
        data = file.read_bytes()
        while data:
            end = 12 + struct.unpack_from("<Q", data)[0]
            self.assertEqual((data[8:12], data[end : end + 4]), (masked_crc32c(data[:8]), masked_crc32c(data[12:end])))
            yield fields(data[12:end])
            data = data[end + 4 :]

    def test_event_files_have_tensorflows_records_and_field_numbers(self):
        self.assertEqual(self.output("events", self.folder / "logs" / "run"), "01\n")
        first, second = sorted((self.folder / "logs" / "run").glob("events.out.tfevents.*"))
        version, graph, *scalars, picture = self.events(first)
        self.assertEqual(version[3], [b"brain.Event:2"])
        self.assertAlmostEqual(struct.unpack("<d", version[1][0])[0], time.time(), delta=600)
        self.assertEqual(
            {node[1][0]: (node[2][0], node[3]) for node in map(fields, fields(graph[4][0])[1])},
            {
                b"twice": (b"Negate", [b"twice_1"]),
                b"twice_1": (b"Negate", [b"layer/out"]),
                b"layer/out": (b"Tanh", [b"layer/product"]),
                b"layer/product": (b"Times", [b"layer/w", b"x"]),
                b"layer/w": (b"Parameter", []),
                b"x": (b"Input", []),
            },
        )
        self.assertEqual(
            [(event[2], dict(fields(fields(event[5][0])[1][0]))) for event in scalars],
            [
                (step, {1: ["loss/é".encode()], 2: [struct.pack("<f", value)]})
                for step, value in (([], 0), ([1], 2.5), ([5000000000], 2.5))
            ],
        )
        entry = fields(fields(picture[5][0])[1][0])
        image = fields(entry[4][0])
        self.assertEqual(
            (picture[2], entry[1], image[1], image[2], image[3]), ([7], [b"picture/image/0"], [1], [2], [3])
        )
        # A PNG row starts with its filter type. The first pixel follows, and no filter changes it.
        self.assertEqual(zlib.decompressobj().decompress(image[4][0].partition(b"IDAT")[2])[1:4], bytes([30, 10, 0]))
        self.assertEqual(len(list(self.events(second))), 3)

    def test_a_folder_that_cannot_be_written_is_named(self):
        job = run("events", self.data / "logs")
        self.assertEqual(job.returncode, 1)
        self.assertRegex(job.stderr, f"cannot write {re.escape(str(self.data))}/logs/events.*: Not a directory")


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], SUITE])
