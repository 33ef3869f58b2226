"""jobs.py SCENARIOS MPIEXEC...: how jobs start, end and fail."""

import os
import subprocess
import sys
import unittest

PROGRAM, *MPIEXEC = sys.argv[1:]
CORES = len(os.sched_getaffinity(0))


def run(scenario, ranks=2, **settings):
    launcher = [*MPIEXEC, str(ranks)] if ranks else []
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | settings
    command = ["timeout", "--kill-after=5", "60", *launcher, PROGRAM, scenario]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)


class Jobs(unittest.TestCase):
    def assert_reports(self, job, ranks, threads):
        self.assertEqual((job.returncode, job.stderr), (0, ""))
        expected = [
            f"rank {rank} of {ranks}, local {rank}, {ranks} workers, {threads} threads" for rank in range(ranks)
        ]
        self.assertEqual(sorted(job.stdout.splitlines()), expected)

    def assert_fails(self, job, message):
        self.assertNotIn(job.returncode, (0, 124, 137), "it succeeded or hung")
        self.assertIn(message, job.stderr)

    def test_one_worker_without_a_launcher_has_all_cores(self):
        self.assert_reports(run("forgets-to-finalize", ranks=None), 1, CORES)

    def test_every_way_to_end_is_clean_and_ranks_divide_the_cores(self):
        owners = ("own-mpi", "own-mpi-forgets-to-finalize", "own-mpi-finalizes-at-exit")
        for scenario in ("forgets-to-finalize", "finalizes-twice", *owners):
            with self.subTest(scenario):
                self.assert_reports(run(scenario), 2, max(1, CORES // 2))

    def test_omp_num_threads_is_obeyed(self):
        self.assert_reports(run("forgets-to-finalize", ranks=3, OMP_NUM_THREADS="2"), 3, 2)

    def test_failures_end_the_job_on_either_transport(self):
        for shared_memory in "10":
            with self.subTest(shared_memory=shared_memory):
                settings = {"LOCKSTEP_SHARED_MEMORY": shared_memory}
                self.assert_fails(run("throws", **settings), "lockstep rank 1: error: the disk is on fire")
                self.assertEqual(run("exits-with-failure", **settings).returncode, 7)
                self.assert_fails(run("stalls", **settings), "timed out after 1.5 s in the exchange of gradients")
                self.assert_fails(run("trains-after-finalize", **settings), "after Finalize")
                self.assert_fails(
                    run("different-models", **settings),
                    "rank 0 has parameter 0 'w' [2] of Float on a CPU, but rank 1 has parameter 0 'w' [3] of Float",
                )

    def test_learners_must_agree(self):
        self.assert_fails(run("different-schedules"), "0.01 (until 2), but rank 1 has a learning rate")

    def test_a_rank_that_never_joins_is_noticed(self):
        self.assert_fails(run("never-joins", LOCKSTEP_TIMEOUT="2"), "timed out after 2 s in joining the job")

    def test_a_rank_that_ends_early_is_noticed(self):
        self.assert_fails(run("ends-early"), "rank 1 has left the job")
        self.assert_fails(run("ends-early", LOCKSTEP_SHARED_MEMORY="0", LOCKSTEP_TIMEOUT="2"), "timed out after 2 s")

    def test_the_environment_sets_the_default_timeout(self):
        self.assert_fails(run("stalls-at-a-barrier", LOCKSTEP_TIMEOUT="2"), "after 2 s in Barrier, waiting for rank 1")
        self.assert_fails(run("forgets-to-finalize", LOCKSTEP_TIMEOUT="soon"), "LOCKSTEP_TIMEOUT is 'soon'")

    def test_workers_of_another_launcher_do_not_train_alone(self):
        self.assert_fails(run("forgets-to-finalize", ranks=None, RANK="0", WORLD_SIZE="2"), "not supported yet")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
