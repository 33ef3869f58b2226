"""`lockstep run comm=ray`. Ray listens on every interface and probes for a cloud, so it runs only in network namespaces
that have no route out."""

import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

from cluster import EXACT, HEAD, A, B, ClusterTest, on, set_cable, workers_on
from elastic import WAITS
from starting import AWKWARD
from support import CLUSTER_PYTHON, LOCKSTEP, TRAINEE, LauncherTest, Result
from training import weights_of

RUN = "run mode=real comm=ray"


class RayMistakes(LauncherTest):
    """None of these gets as far as Ray."""

    def test_mistakes_are_explained(self) -> None:
        for keys, message in {
            "run mode=real comm=rya address=head:6379": "did you mean 'ray'?",
            "run mode=real address=head:6379": "address needs comm=ray",
            "run mode=sim comm=ray": "comm=ray needs mode=real",
            f"{RUN} adress=head:6379": "did you mean 'address'?",
            f"{RUN} gpu=1": "did you mean 'gpus'?",
            f"{RUN} gpus=2": "from 0 to 1",
            f"{RUN} cpus=0": "from 1 to",
            f"{RUN} address=atuo": "did you mean 'auto'?",
            f"{RUN} address=head": "must be HOST:PORT",
            f"{RUN} address=http://head:8265": "Ray's dashboard",
            f"{RUN} hosts=a:2": "Ray chooses the hosts",
            f"{RUN} workers=3:2": "a range must be MIN:MAX",
            f"{RUN} workers=1:1025": "at most 1024 workers",
            "check backend=ray": "backend cannot be 'ray'",
        }.items():
            with self.subTest(keys):
                self.assert_ends(self.lockstep(keys, "true", LOCKSTEP_PYTHON="false"), 2, message)
        self.assert_ends(self.lockstep(RUN, "true", LOCKSTEP_PYTHON="false", LOCKSTEP_BACKEND="mpi"), 2, "not mpi")

    def test_what_is_missing_is_named(self) -> None:
        self.assert_ends(self.lockstep(RUN, "true", PATH="/nowhere"), 1, "needs Python 3 with the package ray")
        job = self.lockstep(RUN, "true", LOCKSTEP_PYTHON=self.python_without_packages())
        self.assert_ends(job, 1, "needs the Python package ray")

    def test_a_config_keeps_settings_with_the_names_of_rays_keys(self) -> None:
        (self.folder / "job.cntk").write_text("command = $address$\n")
        self.assert_ends(self.lockstep("run config=job.cntk address=nothing"), 1, "nothing")


class RayTest(ClusterTest):
    """Starting Ray is slow, so each suite has one test, whose parts share the cluster. A node has two slots."""

    package = "ray"

    def setUp(self) -> None:
        super().setUp()
        self.environment = {
            name: value
            for name, value in self.environment.items()
            if not re.match("RAY_|OMP_NUM|CUDA_|PYTHONDONT|(?i:.*_proxy$)", name)
        }
        self.environment |= {
            "LOCKSTEP_PYTHON": CLUSTER_PYTHON,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": str(self.folder),
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "300",
            "RAY_health_check_timeout_ms": "2000",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }

    def add_node(self, host: str, gpus: str = "") -> None:
        """The GPUs are only numbers that Ray hands out."""
        role = f"--address={HEAD}:6379"
        if host == HEAD:  # Each service that is left out saves the start of a Python.
            role = "--head --port=6379 --include-dashboard=false --no-monitor"
        options = f"{role} --node-ip-address={host} --num-cpus=2 --num-gpus={2 if gpus else 0}"
        options += " --object-store-memory=80000000 --disable-usage-stats --include-log-monitor=false"
        words = (CLUSTER_PYTHON, "-m", "ray.scripts.scripts", "start", *options.split())
        self.expect_status(self.spawn(host, *words, CUDA_VISIBLE_DEVICES=gpus), 0)

    def run_job(self, keys: str, *program: str, **settings: str) -> Result:
        return self.finish(self.start(*on(HEAD), LOCKSTEP, *f"{RUN} {keys}".split(), "--", *program, **settings))

    def launch(self, keys: str, *program: str, **settings: str) -> subprocess.Popen[bytes]:
        self.read_up_to = len(self.log())
        return self.spawn(HEAD, LOCKSTEP, *f"{RUN} {keys}".split(), "--", *program, **settings)


class Ray(RayTest):
    def test_jobs_on_two_nodes(self) -> None:
        self.assert_ends(self.run_job(f"address={HEAD}:6379", "true"), 1, "cannot connect to Ray", "ray start")
        self.add_node(HEAD, gpus="4,5")
        self.add_node(A, gpus="6,7")
        self.assert_ends(self.run_job("", "true", RAY_AUTH_TOKEN="wrong"), 1, "lockstep: cannot connect", "token")
        self.check_training_and_failure()
        self.check_that_nothing_outlives_the_launcher()
        # This needs the whole cluster, so it also shows that the jobs above have released theirs.
        self.check_places_and_text()
        self.check_cores_and_lack_of_room()

    def check_training_and_failure(self) -> None:
        job = self.run_job("workers=3 gpus=0", TRAINEE)
        self.assert_ends(job, 0, "back end gloo", "rank 2 of 3")
        self.assertEqual(weights_of(job), weights_of(self.lockstep("run workers=3", TRAINEE)))
        job = self.run_job(f"workers=2 address={HEAD}:6379 restarts=1", TRAINEE, "throws")
        self.assert_ends(job, 1, "restart 1 of 1")
        self.assertRegex(job.stderr, "rank 1 failed first, with status 1. It said:\n.*disk is on fire\n.*for help\n$")

    def check_that_nothing_outlives_the_launcher(self) -> None:
        for sent, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
            job = self.launch("grace=0", *WAITS)
            self.expect("rank 0 of 1 waits")
            worker = Path("/proc", (self.folder / "pid0").read_text().strip())
            if sent == signal.SIGKILL:  # Then nothing of the launcher is left to tell Ray.
                os.kill(int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text()), sent)
            job.send_signal(sent)
            self.wait_until(lambda job=job: job.poll() is not None)
            self.assertEqual(job.returncode, status, self.explanation())
            self.wait_until(lambda worker=worker: not worker.exists())

    def check_places_and_text(self) -> None:
        script = 'echo "$LOCAL_RANK/$LOCAL_WORLD_SIZE $OMP_NUM_THREADS $PWD $NCCL_X" > out$RANK;'
        script += "echo $CUDA_VISIBLE_DEVICES > gpus$RANK; grep Cpus_allowed: /proc/self/status > cores$RANK;"
        script += '[ $RANK != 3 ] || { printf "<%s>" "$@"; echo "of $WORLD_SIZE" >&2; }'
        words = [*AWKWARD, "\\n\x1f\x1e", "x" * 100000]
        job = self.run_job("workers=4", "sh", "-c", script, "sh", *words, NCCL_X="a=$")
        self.assert_ends(job, 0, f"{HEAD}:2", f"{A}:2", "[rank 3] of 4\n")
        self.assertEqual(job.stdout, "".join(f"<{word}>" for word in words))
        self.assertFalse((self.folder / "hit").exists())
        gpus = [(self.folder / f"gpus{rank}").read_text().strip().split(",") for rank in range(4)]
        self.assertEqual((gpus[0], gpus[2]), (gpus[1], gpus[3]))
        self.assertEqual(sorted(map(sorted, gpus[::2])), [["4", "5"], ["6", "7"]])
        for rank in range(4):
            self.assertEqual((self.folder / f"out{rank}").read_text(), f"{rank % 2}/2 1 {self.folder} a=$\n")
            self.assertIn((self.folder / f"cores{rank}").read_text(), Path("/proc/self/status").read_text())

    def check_cores_and_lack_of_room(self) -> None:
        job = self.run_job(
            "workers=1:3 cpus=2 gpus=0", "sh", "-c", 'echo "$OMP_NUM_THREADS <${CUDA_VISIBLE_DEVICES-all}>"'
        )
        self.assert_ends(job, 0, "starting with 2 workers")
        self.assertEqual(job.stdout, "2 <>\n2 <>\n")
        job = self.run_job("workers=5 timeout=0.1", "true")
        self.assert_ends(job, 1, "no room yet for 5 workers with cpus=1 gpus=1: 4 of 4 CPUs and 4 of 4 GPUs are free")


class RayLosses(RayTest):
    def test_lost_nodes_are_replaced_and_the_model_is_that_of_one_process(self) -> None:
        self.add_node(HEAD)
        self.add_node(A)
        job = self.launch("workers=3", TRAINEE, "paced", **EXACT)
        self.expect_training(3, beyond_step=11)
        self.crash(A)
        self.expect(f"host {A} is lost(?s:.*)waiting for hosts")
        self.add_node(B)
        self.expect(f"going on with 3 workers on .*{B}")
        self.expect_training(3)
        job.send_signal(signal.SIGTERM)
        self.expect_status(job, 75)

        job = self.launch("workers=1:4 hostTimeout=5", TRAINEE, "paced", **EXACT)
        self.expect_training(4)
        set_cable(B, "down")
        self.expect(f"host {B} is lost")
        self.expect_training(2)
        self.wait_until(lambda: not workers_on(B))
        self.add_node(A)
        self.expect_training(4)
        self.hurry()
        self.expect_status(job, 0)
        self.assertEqual(self.log().count(f"host {A} is lost"), 1, self.explanation())
        self.assertNotRegex(self.explanation(), "failed first|restart 1")
        self.assert_model_is_that_of_one_process()
