"""stand_in_jobs.py TRAINING SCENARIOS MPIEXEC...: streams, devices and failures, on the stand-ins."""

import os
import socket
import subprocess
import sys
import tempfile
import unittest
import uuid
from pathlib import Path

TRAINING, SCENARIOS, *MPIEXEC = sys.argv[1:]
TRAINS = [TRAINING, "--run_test=AnyGpu/TrainsTheModelOfOneCpu"]
COMPUTE, INPUT, COMMUNICATION, PREFETCH = STREAMS = "0123"


def run(command, ranks=2, **settings):
    environment = {**os.environ, "STANDIN_GPUS": "2", **settings}
    command = ["timeout", "--kill-after=5", "120", *MPIEXEC, str(ranks), *command]
    job = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert job.returncode not in (124, 137), "the job hung"
    return job


class Streams(unittest.TestCase):
    def test_the_events_are_enough_in_any_order(self):
        # In these orders, each stream comes first once and last once.
        for priority in ("0123", "1032", "2301", "3210"):
            with self.subTest(priority):
                job = run(TRAINS, STANDIN_PRIORITY=priority)
                self.assertEqual(job.returncode, 0, job.stdout + job.stderr)

    def test_every_kind_of_wait_is_needed(self):
        others = (INPUT, COMMUNICATION, PREFETCH)
        for waiter, awaited in [pair for other in others for pair in ((COMPUTE, other), (other, COMPUTE))]:
            with self.subTest(waiter=waiter, awaited=awaited):
                priority = waiter + "".join(sorted(set(STREAMS) - {waiter, awaited})) + awaited
                ranks = 2 if COMMUNICATION in (waiter, awaited) else 1  # Alone, the host runs further ahead.
                job = run(TRAINS, ranks, STANDIN_PRIORITY=priority, STANDIN_DROP_WAIT=waiter + awaited)
                self.assertRegex(job.stdout, r"check RelativeError.* has failed")


class Devices(unittest.TestCase):
    def defaults(self, scenario, ranks, **settings):
        return sorted(run([SCENARIOS, scenario], ranks, **settings).stdout.splitlines())

    def test_the_default_follows_the_local_rank(self):
        self.assertEqual(self.defaults("device", 3), ["0: GPU[0] stand-in", "1: GPU[1] stand-in", "2: GPU[0] stand-in"])
        self.assertEqual(self.defaults("device", 1, STANDIN_GPUS="0"), ["0: CPU"])

    def test_excluded_gpus_are_passed_over(self):
        self.assertEqual(self.defaults("device-without-gpu-0", 2), ["0: GPU[1] stand-in", "1: GPU[1] stand-in"])

    def test_only_one_process_gets_a_lock(self):
        self.assertEqual(self.defaults("locks-gpu-0", 2), ["locked", "refused"])

    def test_a_module_that_does_not_load_is_reported(self):
        job = run([SCENARIOS, "device"], 1, LOCKSTEP_GPU_MODULE="/absent.so")
        self.assertIn("the default device is the CPU, because the GPU module cannot be loaded", job.stderr)

    def test_a_driver_or_a_gpu_that_is_too_old_is_named(self):
        self.assertIn("the NVIDIA driver is too old", run([SCENARIOS, "device"], 1, STANDIN_DRIVER="11080").stderr)
        self.assertIn("GPU 0 is sm_60, but the oldest", run(TRAINS, 1, STANDIN_GENERATION="6").stdout)

    def test_a_gpu_that_is_newer_than_nvrtc_gets_ptx(self):
        job = run([SCENARIOS, "forgets-to-finalize"], 1, STANDIN_GENERATION="99")
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)

    def test_ranks_that_share_a_gpu_say_so_once(self):
        job = run(TRAINS, 3)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        self.assertEqual(job.stderr.count("share a GPU"), 1)

    def test_a_shared_gpu_is_an_error_if_nccl_was_asked_for(self):
        job = run([SCENARIOS, "forgets-to-finalize"], 3, LOCKSTEP_BACKEND="nccl")
        self.assertIn("the back end nccl is not available: some ranks share a GPU", job.stderr)

    def test_hosts_with_one_name_are_told_apart_by_their_boot_ids(self):
        if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
            self.skipTest("this user cannot make namespaces")
        with tempfile.TemporaryDirectory() as folder:
            for rank in "01":
                Path(folder, rank).write_text(f"{uuid.uuid4()}\n")
            boots = 'mount --bind "$0/$OMPI_COMM_WORLD_RANK$PMI_RANK" /proc/sys/kernel/random/boot_id && exec "$@"'
            command = ["unshare", "--mount", "sh", "-c", boots, folder, SCENARIOS, "forgets-to-finalize"]
            job = run(command, STANDIN_GPUS="1", LOCKSTEP_BACKEND="nccl")
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertIn("2 workers on 2 hosts", job.stderr)

    def test_sums_are_repeatable_unless_the_user_asks_for_nvls(self):
        sums = [TRAINING, "--run_test=AnyGpu/ASumGivesTheSameBitsEveryTime"]
        self.assertEqual(run(sums, 3, STANDIN_GPUS="3").returncode, 0)
        self.assertIn("has failed", run(sums, 3, STANDIN_GPUS="3", NCCL_NVLS_ENABLE="1").stdout)


class Failures(unittest.TestCase):
    def test_a_job_ends_cleanly_without_reading_a_result(self):
        for scenario in ("forgets-to-finalize", "finalizes-twice", "own-mpi"):
            job = run([SCENARIOS, scenario])
            self.assertEqual(job.returncode, 0)
            self.assertRegex(job.stderr, r"\Alockstep rank 0: back end nccl with control over mpi, .*\n\Z")

    def test_nccl_is_finalized_under_gloo_too(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        shared = {"STANDIN_GPUS": "2", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        command = ["timeout", "120", SCENARIOS, "forgets-to-finalize"]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        ranks = [subprocess.Popen(command, env={**os.environ, **shared, "RANK": rank}, **pipes) for rank in "01"]
        errors = "".join(rank.communicate()[1] for rank in ranks)
        self.assertEqual([rank.returncode for rank in ranks], [0, 0], errors)
        self.assertIn("back end nccl with control over gloo", errors)

    def test_a_late_or_failed_rank_ends_the_job(self):
        self.assertIn("timed out after 1.5 s in step 3, waiting for rank 1", run([SCENARIOS, "stalls"]).stderr)
        self.assertIn("rank 1: error: the disk is on fire", run([SCENARIOS, "throws"]).stderr)

    def test_a_late_rank_ends_the_job_even_if_a_call_blocks_behind_its_sum(self):
        job = run([SCENARIOS, "stalls"], STANDIN_BLOCKING="any")
        self.assertIn("after 1.5 s in step 3, waiting for the other ranks' GPUs", job.stderr)

    def test_training_goes_on_if_a_graph_cannot_be_captured(self):
        job = run(TRAINS, 1, STANDIN_NO_GRAPHS="1")
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        self.assertIn("without CUDA graphs", job.stderr)

    def test_a_gpu_without_enough_memory_says_how_much_is_free(self):
        self.assertRegex(run(TRAINS, 1, STANDIN_MEMORY="20000").stdout, r"out of memory .* \d+ .*are free")

    def test_a_hung_gpu_ends_the_job(self):
        job = run([SCENARIOS, "forgets-to-finalize"], STANDIN_HUNG_RANK="1", LOCKSTEP_TIMEOUT="3")
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("timed out after 3 s in step 1, waiting for the other ranks' GPUs", job.stderr)

    def test_a_hung_gpu_ends_the_job_even_if_the_update_blocks_behind_its_sum(self):
        job = run([SCENARIOS, "stalls"], STANDIN_HUNG_RANK="1", STANDIN_BLOCKING="awaited")
        self.assertIn("after 1.5 s in step 1, waiting for the other ranks' GPUs", job.stderr)

    def test_a_pause_after_a_completed_sum_is_no_timeout(self):
        job = run([SCENARIOS, "all-are-slow"], PAUSE_SECONDS="4")
        self.assertEqual(job.returncode, 0, job.stderr)

    def test_an_abort_that_hangs_ends_the_process(self):
        job = run([SCENARIOS, "stalls"], STANDIN_LOST_RANK="1", STANDIN_HUNG_ABORT="1")
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("NCCL failed: remote process exited", job.stderr)

    def test_a_lost_peer_ends_the_job(self):
        job = run([SCENARIOS, "forgets-to-finalize"], STANDIN_LOST_RANK="1")
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("NCCL failed: remote process exited", job.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
