"""Output, signals, failures and what is left behind, with shell scripts as the workers."""

import os
import signal
import subprocess
from pathlib import Path

from support import LOCKSTEP, LauncherTest

# Workers that the launcher starts itself, and workers that it starts through mpiexec.
BOTH_WAYS = ("backend=gloo workers=2", "backend=mpi workers=2")
WAIT = "touch ready$RANK; while :; do sleep 0.05; done"
BROOD = "setsid sleep 600 & (sleep 600 &); trap '' TERM INT; "


def state_of(process: Path) -> str:
    return (process / "stat").read_text().rpartition(")")[2].split()[0]


class Processes(LauncherTest):
    def start_waiting(self, keys: str, script: str) -> subprocess.Popen[str]:
        job = self.start(LOCKSTEP, "run", *keys.split(), "--", "sh", "-c", script)
        marks = [self.folder / f"ready{rank}" for rank in range(2)]
        self.wait_until(lambda: all(mark.exists() for mark in marks))
        for mark in marks:
            mark.unlink()
        return job

    def test_output_is_untouched_and_errors_are_tagged_once(self) -> None:
        script = r"[ $RANK = 0 ] && cat; printf 'a\n\nlockstep rank %s: warning: b\nc' $RANK >&2"
        for keys in BOTH_WAYS:
            job = self.finish(self.start(LOCKSTEP, "run", *keys.split(), "--", "sh", "-c", script), "x\0\ty\nz")
            self.assertEqual((job.returncode, job.stdout), (0, "x\0\ty\nz"))
            for rank in "01":
                lines = [line for line in job.stderr.splitlines() if f"rank {rank}" in line]
                tag = f"[rank {rank}] "
                self.assertEqual(lines, [tag + "a", tag, f"lockstep rank {rank}: warning: b", tag + "c"])

    def test_workers_divide_the_cores_or_share_too_few(self) -> None:
        cores = sorted(os.sched_getaffinity(0))[:2]
        script = "echo $LOCAL_RANK $LOCAL_WORLD_SIZE $(taskset -p $$ | sed 's/.*: //')"
        masks = [f"{1 << core:x}" for core in cores]
        for backend in ("gloo", "mpi"):
            for workers, expected in ((len(cores), masks), (3, [f"{sum(1 << core for core in cores):x}"] * 3)):
                launcher = (LOCKSTEP, "run", f"backend={backend}", f"workers={workers}", "--", "sh", "-c", script)
                job = self.finish(self.start("taskset", "-c", ",".join(map(str, cores)), *launcher))
                lines = [f"{rank} {workers} {mask}" for rank, mask in enumerate(expected)]
                self.assertEqual(sorted(job.stdout.splitlines()), lines)

    def test_a_signal_reaches_each_worker_once(self) -> None:
        script = 'for s in INT TERM; do trap "echo $s; done=1" $s; done; touch ready$RANK; '
        script += 'while [ -z "$done" ]; do sleep 0.05; done; sleep 0.2'
        for keys in BOTH_WAYS:
            for sent in (signal.SIGINT, signal.SIGTERM):
                launcher = self.start_waiting(f"{keys} restarts=1", script)
                os.killpg(launcher.pid, sent)
                job = self.finish(launcher)
                self.assertEqual((job.returncode, job.stdout), (128 + sent, f"{sent.name[3:]}\n" * 2))

    def test_ctrl_z_stops_the_workers_too(self) -> None:
        launcher = self.start_waiting("workers=2", "echo $$ > pid$RANK; touch ready$RANK; exec sleep 600")
        worker = Path("/proc", (self.folder / "pid1").read_text().strip())
        launcher.send_signal(signal.SIGTSTP)
        self.wait_until(lambda: state_of(worker) == state_of(Path(f"/proc/{launcher.pid}")) == "T")
        launcher.send_signal(signal.SIGCONT)
        self.wait_until(lambda: state_of(worker) != "T")
        launcher.terminate()
        self.assert_ends(self.finish(launcher), 143)

    def test_nothing_outlives_a_killed_launcher(self) -> None:
        for keys in BOTH_WAYS:
            launcher = self.start_waiting(keys, BROOD + WAIT)
            os.killpg(launcher.pid, signal.SIGKILL)
            self.finish(launcher)
            self.wait_until(lambda: not self.processes())

    def test_nothing_outlives_a_killed_reaper(self) -> None:
        launcher = self.start_waiting("workers=2", BROOD + "echo $PPID > reaper$RANK; " + WAIT)
        os.kill(int((self.folder / "reaper0").read_text()), signal.SIGKILL)
        self.assert_ends(self.finish(launcher), 137)

    def test_nothing_outlives_a_success(self) -> None:
        self.assert_ends(self.script("run workers=2", BROOD), 0)

    def test_a_failure_ends_workers_that_are_stopped_or_deaf(self) -> None:
        script = BROOD + "if [ $RANK = 0 ]; then touch ready; kill -STOP $$; sleep 600; fi; "
        script += "until [ -e ready ]; do sleep 0.02; done; rm ready; echo boom >&2; exit 7"
        for keys in BOTH_WAYS:
            job = self.script(f"run {keys} grace=0.2", script)
            self.assert_ends(job, 7)
            self.assertTrue(job.stderr.endswith("rank 1 failed first, with status 7. It said:\n[rank 1] boom\n"))

    def test_a_peer_that_notices_first_is_not_blamed(self) -> None:
        script = "if [ $RANK = 0 ]; then echo lost rank 1 >&2; touch gone; exit 1; fi; "
        script += "until [ -e gone ]; do sleep 0.02; done; rm gone; sleep 0.2; kill -KILL $$"
        for keys in BOTH_WAYS:
            self.assert_ends(
                self.script(f"run {keys}", script), 137, "rank 1 failed first, killed by signal 9 (SIGKILL)"
            )

    def test_restarts_are_counted(self) -> None:
        script = "echo $LOCKSTEP_RESTART; [ $LOCKSTEP_RESTART = 2 ] || exit 5"
        for restarts, status, output in ((1, 5, "0\n1\n"), (4, 0, "0\n1\n2\n")):
            job = self.script(f"run restarts={restarts}", script)
            self.assertEqual((job.returncode, job.stdout), (status, output))

    def test_a_missing_program_is_not_restarted(self) -> None:
        job = self.lockstep("run workers=2 restarts=3", "./absent")
        self.assert_ends(job, 127, "cannot run './absent': No such file")
        self.assertNotIn("restart", job.stderr)
