"""`lockstep run` through MPICH's mpiexec, on several hosts. Lockstep must have been built with MPICH."""

import shlex
import signal

from cluster import EXACT, HEAD, REMOTE_SHELL, A, B, C, kill_workers_on, processes_on
from elastic import WAITS, ElasticTest

KEYS = f"mode=real hosts={HEAD},{A},{B} timeout=40"


class MpichHosts(ElasticTest):
    patience = 60

    def setUp(self) -> None:
        super().setUp()
        # mpiexec gives the option -x, the host, and the command in several words.
        ssh = f'#!/bin/sh\nhost=$2\nshift 2\nexec {shlex.join(REMOTE_SHELL)} "$host" "$*"\n'
        (self.folder / "ssh").write_text(ssh)
        self.boot(A, B)

    def test_a_host_that_ssh_cannot_reach_ends_the_job(self) -> None:
        job = self.launch(f"mode=real hosts={HEAD},{C} timeout=3 grace=0.2", *WAITS)
        self.expect("rank 1: error: mpiexec has not started this worker within 3 s")
        self.expect_status(job, 1)

    def test_a_job_is_restarted_and_saves_on_a_signal(self) -> None:
        job = self.launch(f"{KEYS} restarts=1", **EXACT)
        self.expect("back end mpi, 3 workers on 3 hosts")
        self.expect_training(3, beyond_step=self.period)
        kill_workers_on(B)
        self.expect("rank 2 failed first, killed by signal 9")
        self.expect("restart 1 of 1")
        self.expect_training(3)
        job.terminate()
        self.expect_status(job, 75)
        self.hurry()
        self.expect_status(self.launch(KEYS, **EXACT), 0)
        self.assert_model_is_that_of_one_process()

    def test_workers_that_ignore_signals_are_killed(self) -> None:
        for sent, status in ((signal.SIGHUP, 129), (signal.SIGKILL, -signal.SIGKILL)):
            job = self.launch(f"{KEYS} grace=0.2", *WAITS)
            for _ in range(3):
                self.expect("of 3 waits")
            job.send_signal(signal.SIGUSR2)
            self.expect("SIGUSR2 is ignored")
            job.send_signal(sent)
            self.expect_status(job, status)
            self.wait_until(lambda: all(processes_on(host) == [self.servers[host]] for host in (A, B)))
