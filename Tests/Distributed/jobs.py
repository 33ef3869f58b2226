"""jobs.py SUITE SCENARIOS MPIEXEC...: how jobs start, end and fail, on every back end."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

SUITE, PROGRAM, *MPIEXEC = sys.argv[1:]
CORES = len(os.sched_getaffinity(0))
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
PROCESSES = ("mpi", "mpi without shared memory", "gloo", "gloo without shared memory")
WAYS = (*PROCESSES, "serial")
HAS_MPICH = os.environ.get("TEST_MPI") == "mpich"
TORCHRUN = ("RANK", "WORLD_SIZE")


@dataclass
class Job:
    statuses: list[int | None]
    stdout: str
    stderr: str


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def start(commands, stuck=0):
    """Runs (command line, environment) pairs at once. When only `stuck` are still running, they are killed."""
    with ExitStack() as stack:
        stdout, stderr = (stack.enter_context(tempfile.TemporaryFile("a+")) for _ in range(2))
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
        processes = []
        for line, settings in commands:
            # Two mpiexec that start together would race to create Open MPI's session folder.
            folder = {"OMPI_MCA_orte_tmpdir_base": stack.enter_context(tempfile.TemporaryDirectory())}
            processes.append(subprocess.Popen(line, env=ENVIRONMENT | folder | settings, **streams))
        deadline = time.monotonic() + 90
        while (statuses := [p.poll() for p in processes]).count(None) > stuck and time.monotonic() < deadline:
            time.sleep(0.02)
        for process in processes:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait()
        stdout.seek(0)
        stderr.seek(0)
        job = Job(statuses, stdout.read(), stderr.read())
    assert statuses.count(None) <= stuck, f"it hung: {job}"
    return job


def run(scenario, way="mpi", ranks=2, stuck=0, variables=TORCHRUN, **settings):
    line = [PROGRAM, scenario]
    if way.endswith("without shared memory"):
        settings["LOCKSTEP_SHARED_MEMORY"] = "0"
    if way.startswith("mpi"):
        return start([([*MPIEXEC, str(ranks), *line], settings)])
    if way == "serial":
        return start([(line, {"LOCKSTEP_BACKEND": "serial", "WORLD_SIZE": str(ranks), **settings})])
    if way == "alone":
        return start([(line, settings)])
    settings = {"MASTER_ADDR": "localhost", "MASTER_PORT": free_port(), variables[1]: str(ranks), **settings}
    return start([(line, {variables[0]: str(rank), **settings}) for rank in range(ranks)], stuck)


class Jobs(unittest.TestCase):
    def each(self, cases, job_of):
        """Runs the jobs side by side, since they mostly wait."""
        cases = list(cases)
        with ThreadPoolExecutor(5) as pool:
            return list(zip(cases, pool.map(job_of, cases), strict=True))

    def assert_reports(self, job, ranks, threads, backend):
        self.assertEqual(set(job.statuses), {0}, job)
        self.assertRegex(
            job.stderr, rf"\Alockstep rank 0: back end {backend}, {ranks} worker.*\n\Z" if backend else r"\A\Z"
        )
        expected = [
            f"rank {rank} of {ranks}, local {rank}, {ranks} workers, {threads} threads" for rank in range(ranks)
        ]
        self.assertEqual(sorted(job.stdout.splitlines()), expected)

    def assert_fails(self, job, pattern, way=""):
        self.assertTrue(set(job.statuses) - {0, None}, f"{way}: {job}")
        self.assertRegex(job.stderr, pattern, way)


class Starting(Jobs):
    def test_one_worker_without_a_launcher_has_all_cores(self):
        self.assert_reports(run("forgets-to-finalize", "alone"), 1, CORES, None)

    def test_every_way_to_end_is_clean_and_ranks_divide_the_cores(self):
        cases = [
            *itertools.product(("forgets-to-finalize", "finalizes-twice"), WAYS),
            *itertools.product(("own-mpi", "own-mpi-forgets-to-finalize", "own-mpi-finalizes-at-exit"), ["mpi"]),
        ]
        for (_, way), job in self.each(cases, lambda case: run(*case)):
            self.assert_reports(job, 2, max(1, CORES // 2), way.split()[0])

    def test_omp_num_threads_is_obeyed(self):
        self.assert_reports(run("forgets-to-finalize", ranks=3, OMP_NUM_THREADS="2"), 3, 2, "mpi")

    def test_each_launcher_gives_rank_and_count(self):
        for variables in (("PMI_RANK", "PMI_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")):
            self.assert_reports(
                run("forgets-to-finalize", "gloo", 3, variables=variables, OMP_NUM_THREADS="1"), 3, 1, "gloo"
            )

    def test_slurm_needs_no_more_than_its_own_variables(self):
        slurm = {"MASTER_ADDR": "", "SLURM_STEP_NODELIST": "127.0.0.[1-2],other", "OMP_NUM_THREADS": "1"}
        job = run("forgets-to-finalize", "gloo", variables=("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), **slurm)
        self.assert_reports(job, 2, 1, "gloo")

    def test_slurms_tasks_are_known_without_a_step(self):
        job = run("forgets-to-finalize", "gloo", variables=("SLURM_PROCID", "SLURM_NTASKS"), SLURM_JOB_ID="5")
        self.assert_reports(job, 2, max(1, CORES // 2), "gloo")

    def test_the_launcher_decides_the_local_rank(self):
        self.assertIn("rank 1 of 2, local 0", run("forgets-to-finalize", "gloo", LOCAL_RANK="0").stdout)

    def test_a_batch_script_is_one_worker(self):
        job = run("forgets-to-finalize", "alone", SLURM_JOB_ID="5", SLURM_PROCID="0", SLURM_NTASKS="4")
        self.assert_reports(job, 1, CORES, None)

    def test_a_count_without_a_rank_is_one_worker_that_says_so(self):
        job = run("forgets-to-finalize", "alone", WORLD_SIZE="4")
        self.assertEqual(job.statuses, [0])
        self.assertIn("works alone, although WORLD_SIZE is 4", job.stderr)

    def test_the_back_end_can_be_chosen(self):
        settings = {"OMP_NUM_THREADS": "1", "MASTER_PORT": free_port()}
        self.assert_reports(run("forgets-to-finalize", LOCKSTEP_BACKEND="gloo", **settings), 2, 1, "gloo")
        self.assert_reports(run("chooses-gloo", LOCKSTEP_BACKEND="mpi", **settings), 2, 1, "gloo")

    def test_what_is_not_available_names_the_cause(self):
        for way, settings, pattern in (
            ("gloo", {"LOCKSTEP_BACKEND": "mpi"}, "mpi is not available, because .* not started by"),
            ("gloo", {"LOCKSTEP_BACKEND": "nccl"}, "nccl is not available, because there is no GPU"),
            ("mpi", {"LOCKSTEP_BACKEND": "serial"}, "serial is not available, because .* one process"),
            ("gloo", {"LOCKSTEP_BACKEND": "ncll"}, "'ncll', but must be one of auto, mpi, nccl"),
            ("gloo", {"MASTER_ADDR": ""}, "MASTER_ADDR is not set"),
            ("gloo", {"MASTER_PORT": "70000"}, "MASTER_PORT is 70000"),
            ("gloo", {"RANK": "2"}, "RANK is 2, but must be less than WORLD_SIZE"),
            ("alone", {"WORLD_SIZE": "2", "LOCKSTEP_BACKEND": "gloo"}, "set RANK"),
            ("mpi", {"LOCKSTEP_TIMEOUT": "soon"}, "LOCKSTEP_TIMEOUT is 'soon'"),
        ):
            self.assert_fails(run("forgets-to-finalize", way, **settings), pattern)

    def test_the_other_mpis_mpiexec_never_trains_separate_models(self):
        """The variables are those that it sets, but nothing serves them."""
        variables = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE") if HAS_MPICH else ("PMI_RANK", "PMI_SIZE")
        other = {"PMIX_RANK": "0"} if HAS_MPICH else {"PMI_FD": "99", "MPI_LOCALRANKID": "0"}
        error = "started by the mpiexec of .*, but Lockstep was built with " + ("MPICH" if HAS_MPICH else "Open MPI")
        for settings in ({"MASTER_PORT": ""}, {"LOCKSTEP_BACKEND": "mpi"}):
            self.assert_fails(run("forgets-to-finalize", "gloo", variables=variables, **other, **settings), error)
        self.assertIn(
            "back end gloo, 2 workers", run("forgets-to-finalize", "gloo", variables=variables, **other).stderr
        )
        # With -pmi-port, MPICH's mpiexec sets neither a rank nor a count.
        job = run("forgets-to-finalize", "alone", PMI_PORT="localhost:0", MPI_LOCALRANKID="1", LOCKSTEP_BACKEND="gloo")
        self.assert_fails(job, "only MPI can count the workers" if HAS_MPICH else error)

    def test_a_port_that_is_taken_is_named(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = str(taken.getsockname()[1])
            job = run("forgets-to-finalize", "gloo", MASTER_PORT=port, LOCKSTEP_TIMEOUT="1")
        self.assert_fails(job, f"cannot listen at localhost:{port}: Address already in use")
        self.assert_fails(job, "timed out after 1 s in joining the job, waiting for rank 0")

    def test_a_program_without_run_workers_is_told_so(self):
        self.assert_fails(run("without-run-workers", "serial"), "inside cntk::RunWorkers")
        self.assert_reports(run("without-run-workers", "serial", 1), 1, CORES, "serial")

    def test_a_rank_that_never_joins_is_noticed(self):
        late = {"mpi": "every rank", "gloo": "rank 1, 2"}
        for way, job in self.each(late, lambda way: run("never-joins", way, 3, 2, LOCKSTEP_TIMEOUT="2")):
            self.assert_fails(job, f"timed out after 2 s in joining the job, waiting for {late[way]}")

    def test_every_back_end_gives_the_same_bits(self):
        with tempfile.TemporaryDirectory() as folder:
            jobs = self.each(WAYS, lambda way: run("checkpoints", way, 3, CHECKPOINT=f"{folder}/{way}"))
        lines = [line for _, job in jobs for line in job.stdout.splitlines()]
        self.assertEqual(lines, [lines[0]] * 3 * len(WAYS))


class Failing(Jobs):
    def test_the_late_rank_is_named_whichever_it_is(self):
        cases = itertools.product("02", WAYS)
        for (late, way), job in self.each(cases, lambda case: run("stalls", case[1], 3, 1, ODD_RANK=case[0])):
            self.assert_fails(job, f"warning: still waiting for rank {late} after 0.75 s", way)
            self.assert_fails(job, f"error: timed out after 1.5 s in step 3, waiting for rank {late}\n", way)

    def test_a_late_mpi_rank_does_not_read_memory_that_its_peer_has_freed(self):
        job = run("sums-after-its-peer-has-given-up", "mpi without shared memory")
        error = "caught: timed out after 0.5 s in AggregateInPlace, waiting for rank 1"
        self.assertEqual(job.stdout.splitlines(), [error] * 2, job)
        self.assertNotRegex(job.stderr, "Read -1|Bad address|Segmentation fault")

    def test_the_environment_sets_the_default_timeout(self):
        job = run("stalls-at-a-barrier", "gloo", stuck=1, LOCKSTEP_TIMEOUT="3")
        self.assert_fails(job, "after 3 s in Barrier, waiting for rank 1")

    def test_serial_workers_have_the_deadlines_of_processes(self):
        scenarios = ("stalls-at-first", "stalls-and-is-caught", "all-are-slow")
        first, caught, slow = (job for _, job in self.each(scenarios, lambda scenario: run(scenario, "serial")))
        self.assert_fails(first, "rank 1: error: timed out after 1.5 s in step 1, waiting for rank 0")
        self.assert_fails(caught, "rank 0: error: timed out after 1.5 s in step 3, waiting for rank 1")
        self.assertEqual(slow.statuses, [0], slow)

    def test_the_wait_at_the_end_of_an_mpi_job_keeps_a_timeout_that_is_set(self):
        self.assert_fails(run("stalls-at-the-end", LOCKSTEP_TIMEOUT="4"), "in ending the job, waiting for rank 0")

    def test_a_rank_that_is_stopped_at_the_end_of_a_gloo_job_is_named(self):
        def stops(finalizes):
            return run("stops-at-the-end", "gloo", stuck=1, LOCKSTEP_TIMEOUT="3", FINALIZES=finalizes)

        for _, job in self.each("01", stops):
            self.assert_fails(job, "timed out after 3 s in ending the job, waiting for rank 1")

    def test_a_gloo_rank_may_work_on_after_the_others_have_finished(self):
        job = run("works-on-at-the-end", "gloo", LOCKSTEP_TIMEOUT="3")
        self.assertEqual(job.statuses, [0, 0], job)
        job = run("starts-its-peer", "alone", WORLD_SIZE="2", MASTER_ADDR="localhost", MASTER_PORT=free_port())
        self.assertEqual(job.statuses, [0], job)

    def test_a_suspension_of_all_ranks_does_not_count_towards_a_timeout(self):
        cases = [("is-suspended-while-joining", "mpi"), ("is-suspended-while-joining", "gloo")]
        cases += [("is-suspended-in-a-barrier", way) for way in PROCESSES[1:]]
        for case, job in self.each(cases, lambda case: run(*case, LOCKSTEP_TIMEOUT="4")):
            self.assertEqual(set(job.statuses), {0}, f"{case}: {job}")

    def test_shared_memory_has_no_name_that_a_kill_could_leave_behind(self):
        for way, job in self.each(("mpi", "gloo"), lambda way: run("counts-shared-memory", way)):
            self.assertEqual(job.stdout, "0 1\n0 1\n", way)

    def test_a_child_does_not_hide_a_death(self):
        self.assert_fails(run("is-killed-and-leaves-a-child", "gloo"), "rank 1 has left the job")

    def test_failures_explain_themselves(self):
        patterns = {
            "throws": "lockstep rank 1: error: the disk is on fire",
            "swaps-two-trainers": "out of step: .* for distributed learner 2 in step 2",
            "ends-early": "rank 1 has left the job, but is needed in step 3",
            "trains-after-finalize": "after Finalize",
            "different-models": r"rank 0 has parameter 0 .w. \[2\] of Float .*, but rank 1 has parameter 0 .w. \[3\]",
            "saves-alone": "(?=.*rank 1 is in SaveCheckpoint)(?=.*rank 0 is in .*TrainMinibatch or Update in step 3)",
        }
        for (scenario, way), job in self.each(itertools.product(patterns, WAYS), lambda case: run(*case)):
            self.assert_fails(job, patterns[scenario], way)

    def test_a_non_finite_gradient_is_reported_once_by_the_rank_that_had_it(self):
        job = run("meets-an-infinity", "gloo", 3)
        self.assertEqual(set(job.statuses), {0}, job)
        self.assertEqual(job.stderr.count("non-finite"), 1, job)
        self.assertRegex(job.stderr, "rank 1: warning: non-finite gradient .*'w'.* on rank 1 in step 3")

    def test_learners_must_agree(self):
        self.assert_fails(run("different-schedules", "serial"), r"0.01 \(until 2\), but rank 1 has a learning rate")

    def test_a_status_is_passed_on(self):
        self.assertEqual(run("exits-with-failure").statuses, [7])

    def test_a_killed_rank_ends_the_job_long_before_the_timeout(self):
        cases = itertools.product("01", PROCESSES)
        for (killed, way), job in self.each(cases, lambda case: run("is-killed", case[1], 3, ODD_RANK=case[0])):
            self.assertNotIn(0, job.statuses, way)
            if HAS_MPICH and way.startswith("mpi"):  # Its mpiexec kills the others at once, and names no rank.
                self.assertRegex(job.stdout + job.stderr, f"BAD TERMINATION|rank {killed} has left the job", way)
            else:
                self.assert_fails(job, f"rank {killed} (has left the job|with PID)", way)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], SUITE])
