"""profiles.py LOCKSTEP PROFILED SUITE: the timeline and the breakdown of real jobs."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LOCKSTEP, PROFILED = sys.argv[1:3]
FIELDS = {"X": {"cat", "ts", "dur"}, "M": {"args"}, "i": {"s", "ts", "args"}}


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        data = self.folder / "data.ctf"
        data.write_text("".join(f"|x 0.{i} -0.{i}\n" for i in range(10)))
        self.program = [PROFILED, str(data)]

    def launch(self, keys, *traits, wrapper=(), status=0, **settings):
        launcher = [LOCKSTEP, "run", "timeout=60", *keys.split(), "--"] if keys else []
        job = subprocess.run(
            [*launcher, *wrapper, *self.program, *traits],
            cwd=self.folder,
            env=os.environ | {"LOCKSTEP_PROFILE": "out/profile.json"} | settings,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        self.assertEqual(job.returncode, status, job.stderr)
        return job

    def spans(self, path="out/profile.json"):
        """Checks the file against the Trace Event Format, and returns the spans of each rank."""
        trace = json.loads((self.folder / path).read_text())
        self.assertEqual((trace["otherData"]["format"], trace["otherData"]["version"]), ("lockstep-profile", 1))
        ranks, threads, names = {}, {}, {}
        for event in trace["traceEvents"]:
            self.assertEqual(set(event), {"ph", "name", "pid", "tid"} | FIELDS[event["ph"]])
            if event["name"] == "process_name":
                names[event["pid"]] = event["args"]["name"]
            if event["ph"] == "X":
                self.assertGreaterEqual(min(event["ts"], event["dur"]), 0)
                self.assertRegex(names[event["pid"]], f"^rank {event['pid'] - 1} on .")
                ranks.setdefault(event["pid"] - 1, []).append(event)
                start = round(event["ts"] * 1000)
                threads.setdefault(event["tid"], []).append((start, -start - round(event["dur"] * 1000)))
        for spans in threads.values():
            ends = []
            for start, negated_end in sorted(spans):
                ends = [end for end in ends if end > start]
                self.assertTrue(all(-negated_end <= end for end in ends), "the spans of a thread must nest")
                ends.append(-negated_end)
        return ranks

    def steps(self, path="out/profile.json"):
        return {rank: [s for s in spans if s["cat"] == "step"] for rank, spans in self.spans(path).items()}

    def step_counts(self, path="out/profile.json"):
        return {rank: len(steps) for rank, steps in self.steps(path).items()}

    def milliseconds(self, job, title):
        (figure,) = re.findall(rf"([0-9.]+) ms +[0-9.]+% +{title}$", job.stderr, re.MULTILINE)
        return float(figure)

    def assert_aligned(self):
        """No rank can end a step before the others have begun it."""
        for steps in zip(*self.steps().values(), strict=True):
            self.assertLess(max(s["ts"] for s in steps), min(s["ts"] + s["dur"] for s in steps) + 20_000)


class Profiles(Case):
    def test_one_timeline_on_every_back_end(self):
        for backend in ("serial", "gloo", "mpi"):  # Each job overwrites the profile of the job before.
            with self.subTest(backend):
                job = self.launch(f"workers=2 backend={backend}", "late")
                self.assertEqual(self.step_counts(), {0: 8, 1: 8})
                self.assert_aligned()
                for spans in self.spans().values():
                    self.assertLessEqual({"compute", "communication", "update", "reading"}, {s["cat"] for s in spans})
                self.assertGreater(self.milliseconds(job, "communication, exposed"), 25)
                parts = ("compute", "communication, exposed", "update", "reading", "the rest")
                whole = self.milliseconds(job, "a step, as the mean of steps 2 to 8")
                self.assertAlmostEqual(sum(self.milliseconds(job, part) for part in parts), whole, delta=0.01 * whole)
                self.assertGreater(self.milliseconds(job, "MatMul"), 0)
                self.assertEqual(self.milliseconds(job, "communication, hidden behind the above"), 0)

    def test_hidden_communication(self):
        job = self.launch("workers=2 backend=gloo", "wide", "late", LOCKSTEP_SHARED_MEMORY="0")
        tables = re.findall(
            r"([0-9.]+) ms +[0-9.]+% +communication, hidden", (self.folder / "out/profile.json").read_text()
        )
        self.assertEqual(len(tables), 2, job.stderr)
        hides = any(span["cat"] == "background" for spans in self.spans().values() for span in spans)
        self.assertTrue(hides and max(map(float, tables)) > 0)

    def test_it_changes_no_result_and_names_stay_text(self):
        plain = self.launch("", "named", LOCKSTEP_PROFILE="")
        self.assertEqual((plain.stderr, list(self.folder.iterdir())), ("", [self.folder / "data.ctf"]))
        job = self.launch("", "named")
        self.assertEqual(job.stdout, plain.stdout)
        self.assertNotIn("\x1b", job.stderr)
        self.assertTrue(any(span["name"].endswith(' a "name"\\\n},{\x1b é') for span in self.spans()[0]))

    def test_hosts_with_their_own_files_and_clocks(self):
        faketime = shutil.which("faketime")
        skew = f'[ "$rank" = 0 ] || set -- {shlex.quote(faketime)} -f +100s "$@"; ' if faketime else ""
        script = 'rank=${RANK:-$OMPI_COMM_WORLD_RANK}; mkdir -p "host$((rank > 0))"; cd "host$((rank > 0))"; '
        settings = {"LOCKSTEP_SHARED_MEMORY": "0", "DONT_FAKE_MONOTONIC": "1"}
        settings["ASAN_OPTIONS"] = "detect_leaks=0:verify_asan_link_order=0"
        for keys, traits in (("backend=gloo", ()), ("backend=mpi", ()), ("backend=gloo", ("finalizes",))):
            wrapper = ("sh", "-c", script + (skew if "gloo" in keys else "") + 'exec "$@"', "sh")
            self.launch(f"workers=3 {keys}", *traits, wrapper=wrapper, **settings)
            shutil.copytree(self.folder / "host0/out", self.folder / "out", dirs_exist_ok=True)
            self.assertEqual(self.step_counts(), {0: 8, 1: 8, 2: 8})
            self.assert_aligned()
        if not faketime:
            self.skipTest("the clocks were not skewed, because faketime is not installed")

    def test_a_killed_rank(self):
        self.launch("workers=2 backend=gloo", "is-killed", status=137)
        self.assertEqual(set(self.spans()), {0, 1})

    def test_an_unwritable_file_stops_the_start(self):
        for keys in ("", "workers=2 backend=gloo"):
            job = self.launch(keys, status=1, LOCKSTEP_PROFILE="data.ctf/profile.json")
            self.assertRegex(job.stderr, "cannot write the profile '.*data.ctf/profile.json': .*LOCKSTEP_PROFILE")

    def test_a_full_disk_does_not_stop_the_run(self):
        job = self.launch("", wrapper=("sh", "-c", 'trap "" XFSZ; ulimit -f 20; exec "$@"', "sh"))
        self.assertIn("the timeline ends here: cannot write the profile", job.stderr)
        self.assertEqual(self.step_counts(), {0: 1})

    def test_the_functions_of_cntk(self):
        job = self.launch("workers=2 backend=gloo", "api", LOCKSTEP_PROFILE="")
        self.assertEqual(self.step_counts("folder/timeline.json"), {0: 3, 1: 3})
        self.assertIn("steps 2 to 3", job.stderr)

    def test_the_limit_cuts_only_the_timeline(self):
        job = self.launch("", "small", LOCKSTEP_PROFILE="")
        self.assertLess(len(self.spans("folder/timeline.json")[0]), 25)
        self.assertRegex(job.stderr, "(?s)up to 2000 bytes.*steps 2 to 8")

    def test_the_saved_sample_has_the_form_of_today(self):
        self.assertEqual(self.step_counts(Path(__file__).parent / "Samples/profile-1.json"), {0: 1, 1: 1})


class OnGpu(Case):
    def test_kernels_are_timed_one_by_one(self):
        plain = self.launch("", LOCKSTEP_PROFILE="", CUDA_VISIBLE_DEVICES="0")
        self.assertEqual(self.launch("", CUDA_VISIBLE_DEVICES="0").stdout, plain.stdout)
        products = [span for span in self.spans()[0] if span["name"].startswith("MatMul")]
        self.assertEqual(len(products), 8 * 11)  # A replayed graph would have no spans.


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
