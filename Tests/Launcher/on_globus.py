"""`lockstep run comm=globus`, with the real SDK and a stand-in for the service, in a network namespace."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

from cluster import HEAD, ClusterTest, on, processes_on, workers_on
from starting import AWKWARD
from support import CLUSTER_PYTHON, LOCKSTEP, TRAINEE, LauncherTest, Result
from training import weights_of

NORTH, SOUTH, UNKNOWN = (f"{digit * 8}-1703-4f8f-9f6f-39921e5864df" for digit in "abc")
RUN = "run mode=real comm=globus"
BOTH = f"endpoints={NORTH}:2,{SOUTH}:1 listen={HEAD}:0"
NO_CLIENT = {"GLOBUS_COMPUTE_CLIENT_ID": "", "GLOBUS_COMPUTE_CLIENT_SECRET": ""}


class GlobusMistakes(LauncherTest):
    """None of these gets as far as the SDK."""

    def test_mistakes_are_explained(self) -> None:
        one = f"{RUN} endpoints={NORTH}:2"
        for keys, message in {
            f"run mode=real comm=globsu endpoints={NORTH}": "did you mean 'globus'?",
            f"run mode=real endpoints={NORTH}": "endpoints needs comm=globus",
            f"run mode=sim comm=globus endpoints={NORTH}": "needs mode=real",
            RUN: "the endpoints' ids with their workers",
            f"{RUN} endpoint={NORTH}": "did you mean 'endpoints'?",
            f"{RUN} hosts=a:2": "did you mean endpoints",
            f"{RUN} endpoints=north:2": "not the id of an endpoint",
            f"{RUN} endpoints={NORTH}:0": "endpoints has",
            f"{one} workers=3": "the endpoints have 2",
            f"{one} listen=7000": "must be HOST:PORT",
            f"{one} address=hub": "must be HOST:PORT",
        }.items():
            with self.subTest(keys):
                self.assert_ends(self.lockstep(keys, "true", LOCKSTEP_PYTHON="false"), 2, message)
        self.assert_ends(self.lockstep(one, LOCKSTEP_PYTHON="false"), 2, "there is no program")

    def test_what_is_missing_is_named(self) -> None:
        keys = f"{RUN} endpoints={NORTH} listen=127.0.0.1:0"
        self.assert_ends(
            self.lockstep(keys, "true", PATH="/nowhere"), 1, "Python 3 with the package globus-compute-sdk"
        )
        job = self.lockstep(keys, "true", LOCKSTEP_PYTHON=self.python_without_packages())
        self.assert_ends(job, 1, "needs the Python package globus-compute-sdk")
        self.assertEqual(list(self.folder.glob("**/*.invite")), [])


class Globus(ClusterTest):
    package = "globus_compute_sdk"

    def setUp(self) -> None:
        super().setUp()
        outer = "GLOBUS_|PYTHONDONT|(?i:.*_proxy$)"
        self.environment = {name: value for name, value in self.environment.items() if not re.match(outer, name)}
        self.environment |= {
            "GLOBUS_SDK_ENVIRONMENT": "local",
            "GLOBUS_SDK_SERVICE_URL_AUTH": "http://localhost:5000",
            "GLOBUS_COMPUTE_USER_DIR": str(self.folder / "tokens"),
            "GLOBUS_COMPUTE_CLIENT_ID": UNKNOWN,
            "GLOBUS_COMPUTE_CLIENT_SECRET": "secret",
        }
        for endpoint in (NORTH, SOUTH):
            (self.folder / endpoint / "job").mkdir(parents=True)
        self.service = self.spawn(
            HEAD, CLUSTER_PYTHON, str(Path(__file__).with_name("globus_service.py")), str(self.folder)
        )
        self.expect("the service is up")
        self.environment["LOCKSTEP_PYTHON"] = CLUSTER_PYTHON

    def run_job(self, keys: str, *program: str, **settings: str) -> Result:
        return self.finish(self.start(*on(HEAD), LOCKSTEP, *f"{RUN} {keys}".split(), "--", *program, **settings))

    def assert_nothing_is_left(self) -> None:
        self.wait_until(lambda: processes_on(HEAD) == [self.service.pid])
        files = [file for file in self.folder.glob("**/*") if file.is_file()]
        self.assertEqual([file for file in files if b"PRIVATE KEY" in file.read_bytes()], [])

    def test_the_sites_train_one_model_and_keep_their_text(self) -> None:
        job = self.run_job(BOTH, TRAINEE, "consecutive", LOCKSTEP_VIRTUAL_WORKERS="3")
        self.assert_ends(job, 0, "back end grpc", "rank 2 of 3")
        alone = self.lockstep("run workers=3", TRAINEE, "consecutive", LOCKSTEP_VIRTUAL_WORKERS="3")
        self.assertEqual(weights_of(job), weights_of(alone))
        self.assertNotIn("Warning", job.stderr)

        script = 'echo "$RANK/$WORLD_SIZE $LOCKSTEP_X" > out$LOCAL_RANK; [ $RANK != 2 ] || printf "<%s>" "$@"'
        words = [*AWKWARD, "--", "{x}"]
        job = self.run_job(f"{BOTH} folder=~/job", "sh", "-c", script, "sh", *words, LOCKSTEP_X="a=$")
        self.assert_ends(job, 0)
        self.assertEqual(job.stdout, "".join(f"<{word}>" for word in words))
        for rank, file in enumerate((f"{NORTH}/job/out0", f"{NORTH}/job/out1", f"{SOUTH}/job/out0")):
            self.assertEqual((self.folder / file).read_text(), f"{rank}/3 a=$\n")
        self.assertEqual([log.read_text() for log in self.folder.glob(f"{SOUTH}/job/*.out")], [job.stdout])
        self.assertEqual(list(self.folder.glob("**/hit")), [])
        self.assert_nothing_is_left()

    def test_a_failing_worker_and_ctrl_c_end_all_sites(self) -> None:
        job = self.run_job(BOTH, TRAINEE, "throws")
        self.assert_ends(job, 1, "rank 1 failed first, with status 1", "the disk is on fire")
        launcher = self.spawn(HEAD, LOCKSTEP, *f"{RUN} {BOTH}".split(), "--", TRAINEE, "endless")
        self.wait_until(lambda: len(workers_on(HEAD)) == 3)
        for process in processes_on(HEAD):
            for part in ("cmdline", "environ"):
                self.assertNotIn(b"PRIVATE KEY", Path(f"/proc/{process}/{part}").read_bytes())
        (self.folder / "outage").touch()
        self.expect("cannot be followed for now")
        (self.folder / "outage").unlink()
        self.assertEqual(len(workers_on(HEAD)), 3)
        launcher.send_signal(signal.SIGINT)
        self.expect_status(launcher, 130)
        self.assert_nothing_is_left()

    def test_a_task_that_fails_or_never_starts_ends_the_job(self) -> None:
        job = self.run_job(f"endpoints={UNKNOWN}", "true")
        self.assert_ends(job, 1, f"cannot submit a task to endpoint {UNKNOWN}: the service answers 404")
        (self.folder / SOUTH / "broken").touch()
        job = self.run_job(f"{BOTH} folder=absent", "true")
        self.assert_ends(job, 1, "the worker is lost", f"there is no folder {self.folder / NORTH}/absent")
        (self.folder / SOUTH / "broken").rename(self.folder / SOUTH / "offline")
        late = f"endpoints={SOUTH} listen={HEAD}:0 folder=job hostTimeout=1"
        launcher = self.spawn(HEAD, LOCKSTEP, *f"{RUN} {late}".split(), "--", "touch", "hit")
        self.expect(f"at endpoint {SOUTH} is waiting-for-ep")
        launcher.send_signal(signal.SIGINT)
        self.expect_status(launcher, 130)
        self.expect(f"at endpoint {SOUTH} .* cannot be cancelled")
        (self.folder / SOUTH / "offline").unlink()
        self.wait_until(lambda: any(log.read_text() for log in self.folder.glob(f"{SOUTH}/job/*.err")))
        self.assert_nothing_is_left()
        self.assertEqual(list(self.folder.glob("**/hit")), [])

    def test_a_config_runs_at_sites_that_call_this_host_by_its_name(self) -> None:
        (self.folder / "job.cntk").write_text("command = $action$\n")
        named = ("unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh")
        keys = f"{RUN} endpoints={NORTH} config=job.cntk action=nothing"
        job = self.finish(self.start(*on(HEAD), *named, LOCKSTEP, *keys.split()))
        self.assert_ends(job, 1, "will call localhost:", "rank 0 failed first", "nothing")

    def test_a_login_is_asked_for_only_in_a_terminal(self) -> None:
        self.assert_ends(self.run_job(BOTH, "true", **NO_CLIENT), 1, "you are not logged in")
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        os.write(keyboard, b"1234\n")
        words = [*on(HEAD), LOCKSTEP, *f"{RUN} {BOTH}".split(), "--", "true"]
        job = subprocess.run(
            words,
            cwd=self.folder,
            env=self.environment | NO_CLIENT,
            stdin=terminal,
            capture_output=True,
            text=True,
            timeout=90,
        )
        self.assert_ends(job, 1, "Please authenticate with Globus", "the code 1234 is wrong")
