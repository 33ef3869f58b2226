"""manual.py SUITE LOCKSTEP PLANTED: `lockstep commit interface=manual` on programs with and without planted faults."""

import shutil
import signal
import sys
import unittest
from pathlib import Path

from support import LOCKSTEP, SUITE, LauncherTest, Result
from support import TRAINEE as PLANTED


class CommitTest(LauncherTest):
    def commit(self, words: str, keys: str = "") -> Result:
        return self.lockstep(f"commit interface=manual {keys}", PLANTED, *words.split())

    def assert_findings(self, job: Result, status: int, *beginnings: str) -> None:
        """Each of `beginnings` starts a line of standard output, apart from the padding."""
        self.assert_ends(job, status)
        lines = [" ".join(line.split()) for line in job.stdout.splitlines()]
        for beginning in beginnings:
            self.assertTrue(any(line.startswith(beginning) for line in lines), f"{beginning}\n{job.stdout}{job.stderr}")


class Manual(CommitTest):
    def test_correct_parts_pass_and_no_file_changes(self) -> None:
        (self.folder / "log.txt").write_text("mine")
        for words, keys in (("on-stack", "workers=3"), ("by-hand then-trainer session double", "backend=serial")):
            job = self.commit(words, keys)
            self.assertEqual(len(job.stdout.splitlines()), 7, job.stdout)
            self.assert_findings(
                job,
                0,
                "passed function planted::Activation: the gradient agrees with finite differences in 40 of 40 elements",
                "passed learner planted::Descent",
                "passed shares of source planted::Points",
                "passed restore of source planted::Points",
                "passed communicator planted::Relay",
                "passed lockstep check",
                "lockstep commit passed",
            )
        self.assertEqual([(path.name, path.read_text()) for path in self.folder.iterdir()], [("log.txt", "mine")])

    def test_a_fault_in_each_part(self) -> None:
        self.assert_findings(
            self.commit("slightly-steep omits-momentum drops-one omits-sweep no-barrier"),
            1,
            "failed function planted::Activation: element",
            "failed learner planted::Descent: update 1 after a resume",
            "failed shares of source planted::Points: the shares of 2 workers",
            "failed restore of source planted::Points: minibatch",
            "failed communicator planted::Relay: on rank 0 of 2, Barrier must wait",
            "failed lockstep check: 1 and 2 workers part at step 1",
            "lockstep commit failed: 6 faults",
        )

    def test_a_format_of_ones_own_and_a_skipped_class(self) -> None:
        job = self.commit("format no-chain-rule", "skip=planted::Activation,planted::Decent steps=2")
        self.assert_findings(job, 0, "skipped function planted::Activation", "passed restore of source 'points'")
        self.assertIn("did you mean 'planted::Descent'?", job.stderr)
        self.assert_findings(self.script("commit skip=check", "true"), 0, "skipped lockstep check")

    def test_a_program_without_a_trainer(self) -> None:
        self.assert_findings(
            self.commit("by-hand ignores-counter"),
            1,
            "passed function planted::Activation",
            "failed learner planted::Descent: RestoreFromCheckpoint ignores",
            "passed shares of source planted::Points",
            "passed restore of source planted::Points",
            "unchecked communicator",
            "unchecked lockstep check",
        )

    def test_a_program_of_one_process_fails_only_if_workers_are_asked_for(self) -> None:
        alone = "unchecked lockstep check: the program joins no job"
        self.assert_findings(self.commit("alone"), 0, "passed function", "passed learner", "passed shares", alone)
        self.assert_findings(self.commit("alone", "workers=2"), 1, "failed lockstep check: the program trains without")
        fails = self.script("commit steps=1000", f"{PLANTED} alone; exit 5")
        self.assert_findings(fails, 1, "failed lockstep check: the program ended with status 5")

    def test_parts_that_are_called_without_a_graph(self) -> None:
        self.assert_findings(self.commit("directly"), 0, "passed function", "passed learner", "unchecked lockstep")
        faulty = self.commit("directly slightly-steep omits-momentum")
        self.assert_findings(faulty, 1, "failed function", "failed learner planted::Descent: update 1 after a resume")

    def test_training_refuses_a_communicator_that_does_not_sum(self) -> None:
        for fault in ("averages", "narrows"):
            job = self.lockstep("run workers=3 backend=serial", PLANTED, fault, LOCKSTEP_VIRTUAL_WORKERS="3")
            self.assert_ends(job, 1, "AggregateInPlace must sum doubles exactly")

    def test_a_crash_is_the_fault_of_its_check(self) -> None:
        crash = "failed learner planted::Descent: the program ended with status 3 inside this check"
        self.assert_findings(self.commit("crashes", "steps=1 workers=1"), 1, crash)

    def test_a_program_that_does_not_train(self) -> None:
        self.assert_findings(self.script("commit", "echo mine; exit 4"), 1, "failed program: it ended with status 4")
        self.assert_findings(self.script("commit", "true"), 1, "failed lockstep check: the program made no training")
        self.assert_findings(self.script("commit timeout=0.2", "sleep 100"), 1, "failed program: it made no training")

    def test_an_interruption_leaves_nothing(self) -> None:
        job = self.start(LOCKSTEP, "commit", "--", "sh", "-c", "touch $TEST_FOLDER/started; sleep 100")
        self.wait_until((self.folder / "started").exists)
        job.send_signal(signal.SIGINT)
        self.assert_ends(self.finish(job), 128 + signal.SIGINT)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["started"])

    def test_a_config(self) -> None:
        shutil.copytree(Path(__file__).parents[1] / "BrainScript/Cases/simple-builder", self.folder, dirs_exist_ok=True)
        before = sorted(self.folder.rglob("*"))
        method = "fit=[SGD=[ParallelTrain=[parallelizationMethod=DataParallelSGD]]]"
        job = self.lockstep("commit interface=manual config=config.cntk steps=3", "parallelTrain=true", method)
        self.assert_findings(
            job, 0, "unchecked function", "passed communicator of the library", "passed lockstep check"
        )
        self.assertEqual(sorted(self.folder.rglob("*")), before)

    def test_mistakes_get_a_suggestion(self) -> None:
        for keys, advice in (
            ("comit", "did you mean 'commit'?"),
            ("commit interface=manaul", "did you mean 'manual'?"),
            ("commit interfce=manual", "did you mean 'interface'?"),
            ("commit backend=glo", "did you mean 'gloo'?"),
            ("commit steps=0", "must be a whole number"),
            ("commit endpoint=x", "endpoint needs interface=chat"),
            ("commit interface=chat", "has no default"),
            ("commit interface=chat endpont=x", "did you mean 'endpoint'?"),
            ("commit interface=chat endpoint=x kind=lerner", "did you mean 'learner'?"),
            ("commit interface=chat endpoint=x skip=A", "skip needs interface=manual"),
            ("commit interface=chat config=a.cntk", "config needs interface=manual"),
        ):
            self.assert_ends(self.lockstep(keys, "true"), 2, advice)
        self.assert_ends(self.lockstep("commit"), 2, "there is no program")
        self.assert_ends(self.lockstep("commit --help"), 0, "interface=chat")


class Hang(CommitTest):
    def test_a_hang_is_the_fault_of_its_check(self) -> None:
        hang = "failed communicator planted::Relay: a call did not return within 10 s"
        self.assert_findings(self.commit("hangs", "steps=1 timeout=10"), 1, hang, "unchecked lockstep check")


unittest.main(argv=["manual.py", *(sys.argv[4:] or [SUITE])])
