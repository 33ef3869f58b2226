"""The command line, and what is asked of mpiexec and srun. No test leaves this host."""

import os
import unittest

from support import HAS_MPICH, LOCKSTEP, LauncherTest

# A mock of mpiexec and srun. It records its command line, and starts one worker as the real program would.
MOCK = """#!/bin/sh
printf '%s\\n' "$@" > arguments
while [ "$2" != worker ]; do shift; done
SLURM_PROCID=5 exec "$@"
"""
AWKWARD = ["two words", "", ":", "--mca", "a", "b", "-n", "%s", "$(touch hit)", "`touch hit`; '\"", "é\n*"]


class Keys(LauncherTest):
    def test_mistakes_are_explained_and_nothing_runs(self) -> None:
        for keys, message in {
            "run backend=ncll": "did you mean 'nccl'?",
            "run --backend GLOO": "did you mean 'gloo'?",
            "run wrokers=2": "did you mean 'workers'?",
            "run --worker 2": "did you mean 'workers'?",
            "run mode=simulated": "did you mean 'sim'?",
            "run colour=red": "unknown key 'colour'. The keys are mode,",
            "run workers=0": "from 1 to",
            "run workers=-1": "from 1 to",
            "run workers=2x": "workers is '2x'",
            "run workers=2 --workers 3": "given twice",
            "run --workers": "--workers needs a value",
            "run ./train": "A program comes after --",
            "run timeout=nan": "a number of at least 0",
            "run hosts=localhost:2": "need mode=real",
            "run mode=real": "needs hosts",
            "run mode=real comm=serial hosts=localhost": "need mode=sim",
            "run mode=real comm=mpi backend=mpi hosts=localhost": "give one of them",
            "run mode=real hosts=localhost:2 workers=3": "the hosts have 2",
            "run mode=real hosts=localhost:0": "hosts has 'localhost:0'",
            "run mode=real hosts=localhost:1,": "hosts has ''",
            "run mode=real hosts=-v": "hosts has '-v'",
            "run mode=real hosts=localhost;true": "hosts has 'localhost;true'",
            "run workers=3:2 hosts=localhost:3": "a range must be MIN:MAX",
            "run workers=0:2 hosts=localhost:3": "a range must be MIN:MAX",
            "run workers=1: hosts=localhost:3": "a range must be MIN:MAX",
            "run workers=1:2": "needs hosts",
            "run workers=1:2 hosts=localhost:2 mode=sim": "does not work with mode=sim",
            "run workers=3:4 hosts=localhost:2": "the hosts have only 2",
            "run workers=1:2 hosts=localhost:2 comm=mpi": "needs the back end auto, gloo or nccl",
            "run workers=1:2 hosts=localhost:2 launcher=srun": "takes no launcher",
            "run workers=1:2 hosts=localhost:2 hostTimeout=0": "seconds above 0",
            "run workers=2 hostTimeout=5": "needs a range of workers",
            "check workers=1:2": "workers is '1:2'",
            "check tolerence=1": "did you mean 'tolerance'?",
            "check restarts=1": "unknown key 'restarts'",
            "rnu": "did you mean 'run'?",
        }.items():
            with self.subTest(keys):
                self.assert_ends(self.lockstep(keys, "touch", "hit"), 2, message)
        self.assert_ends(self.lockstep("run workers=2"), 2, "there is no program")
        job = self.lockstep("run workers=1:3 hosts=localhost:3", "touch", "hit", LOCKSTEP_VIRTUAL_WORKERS="2")
        self.assert_ends(job, 2, "may grow to 3 workers, but LOCKSTEP_VIRTUAL_WORKERS is only 2")
        self.assertFalse((self.folder / "hit").exists())

    def test_every_spelling_of_a_key(self) -> None:
        for keys in ("workers=2 timeout=9", "--workers 2 --timeout 9", "--workers=2 mode=sim timeout=9"):
            job = self.script(f"run {keys}", "echo $WORLD_SIZE $LOCKSTEP_BACKEND $LOCKSTEP_TIMEOUT")
            self.assertEqual(job.stdout, "2 auto 9\n" * 2)

    def test_a_key_wins_over_the_environment(self) -> None:
        script = "echo $LOCKSTEP_BACKEND $WORLD_SIZE ${RANK-none} ${TORCHELASTIC_RUN_ID-none}"
        outer = {"LOCKSTEP_BACKEND": "serial", "RANK": "4", "TORCHELASTIC_RUN_ID": "x"}
        self.assertEqual(self.script("run workers=3", script, **outer).stdout, "serial 3 none none\n")
        self.assertEqual(self.script("run comm=gloo", script, **outer).stdout, "gloo 1 0 none\n")

    def test_help(self) -> None:
        for words, text in (([], "check"), (["run"], "restarts"), (["check"], "tolerance")):
            self.assert_ends(self.finish(self.start(LOCKSTEP, *words, "--help")), 0, text)


class Hosts(LauncherTest):
    def use_mocks(self) -> None:
        for name in ("mpiexec", "srun"):
            (self.folder / name).write_text(MOCK)
            (self.folder / name).chmod(0o755)
        self.environment["PATH"] = f"{self.folder}:{self.environment['PATH']}"

    def arguments(self) -> str:
        return " ".join((self.folder / "arguments").read_text().splitlines())

    @unittest.skipUnless(HAS_MPICH, "these are the options of MPICH")
    def test_the_mpiexec_of_mpich_gets_the_hosts(self) -> None:
        self.use_mocks()
        job = self.script("run mode=real hosts=a.invalid:4,localhost:2,a.invalid", "echo $MASTER_ADDR")
        self.assertEqual(job.stdout, f"{os.uname().nodename}\n")
        self.assertIn(f"-hosts {os.uname().nodename}:2,a.invalid:5 -n 7", self.arguments())
        self.assertNotIn("UCX_TLS", self.arguments())

    @unittest.skipIf(HAS_MPICH, "these are the options of Open MPI")
    def test_mpiexec_gets_the_hosts_and_the_variables(self) -> None:
        self.use_mocks()
        keys = "run mode=real comm=gloo hosts=a.invalid:4,b.invalid:3,a.invalid port=2345"
        job = self.script(keys, "echo $MASTER_ADDR:$MASTER_PORT $LOCKSTEP_BACKEND", NCCL_DEBUG="WARN")
        self.assertEqual(job.stdout, "a.invalid:2345 gloo\n")
        for part in ("--host a.invalid:5,b.invalid:3 -n 8", "-x MASTER_ADDR", "-x LOCKSTEP_BACKEND", "-x NCCL_DEBUG"):
            self.assertIn(part, self.arguments())
        self.assertNotIn("btl", self.arguments())
        job = self.script("run mode=real hosts=a.invalid,localhost:2", "echo $MASTER_ADDR")
        self.assertEqual(job.stdout, f"{os.uname().nodename}\n")
        self.assertIn("--host localhost:2,a.invalid:1", self.arguments())

    def test_srun_is_used_in_a_slurm_job(self) -> None:
        self.use_mocks()
        slurm = {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "6", "MASTER_ADDR": "stale.invalid"}
        job = self.script("run mode=real comm=nccl", "echo ${MASTER_ADDR-none}; echo oh >&2; exit 3", **slurm)
        self.assertEqual(job.stdout, "none\n")
        self.assert_ends(job, 3, "rank 5 failed first, with status 3. It said:\n[rank 5] oh\n")
        self.assertIn("--ntasks=6 --kill-on-bad-exit=1", self.arguments())
        self.assert_ends(self.lockstep("run mode=real comm=mpi hosts=b.invalid:2,a.invalid", "true", **slurm), 0)
        mpi = "--mpi=pmi2" if HAS_MPICH else "--mpi=pmix"
        self.assertIn(f"{mpi} --distribution=arbitrary --nodelist=b.invalid,b.invalid,a.invalid", self.arguments())

    def test_a_failure_of_mpiexec_itself_is_reported(self) -> None:
        self.use_mocks()
        (self.folder / "mpiexec").write_text("#!/bin/sh\necho no route >&2; exit 9\n")
        self.assert_ends(self.lockstep("run backend=mpi", "true"), 9, "no route\n", "the job failed, with status 9")
        self.assert_ends(self.lockstep("run backend=mpi", "true", PATH="/nowhere"), 127, "cannot run 'mpiexec'")

    def test_arguments_stay_text(self) -> None:
        for keys in ("backend=gloo", "backend=serial", "mode=real comm=mpi hosts=localhost:1"):
            with self.subTest(keys):
                job = self.lockstep(f"run {keys}", "printf", "<%s>", *AWKWARD)
                self.assertEqual((job.stdout, job.stderr), ("".join(f"<{word}>" for word in AWKWARD), ""))
        self.assertFalse((self.folder / "hit").exists())
