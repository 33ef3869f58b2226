"""Helpers for the launcher's tests. Each test runs in its own folder, by which its processes can be recognized."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

SUITE, LOCKSTEP, TRAINEE = sys.argv[1:4]
CLUSTER_PYTHON = os.environ.get("LOCKSTEP_CLUSTER_PYTHON") or sys.executable
HAS_MPICH = os.environ.get("TEST_MPI") == "mpich"

Result = subprocess.CompletedProcess[str]


class LauncherTest(unittest.TestCase):
    patience = 30  # The seconds after which wait_until gives up.

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="lockstep-test-")))
        outer = ("SLURM_", "LOCKSTEP_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(outer)}
        self.environment |= {"TMPDIR": str(self.folder), "TEST_FOLDER": str(self.folder)}
        self.addCleanup(self.require_no_process_left)

    def processes(self) -> list[Path]:
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if f"TEST_FOLDER={self.folder}\0".encode() in (process / "environ").read_bytes():
                    found.append(process)
            except OSError:
                continue
        return found

    def require_no_process_left(self) -> None:
        left = self.processes()
        for process in left:
            os.kill(int(process.name), signal.SIGKILL)
        self.assertEqual(left, [])

    def explanation(self) -> str:
        """Returns what to show when a wait fails."""
        return ""

    def wait_until(self, condition: Callable[[], object]) -> None:
        limit = time.monotonic() + self.patience
        while not condition():
            if time.monotonic() > limit:
                self.fail(f"it did not happen\n{self.explanation()}")
            time.sleep(0.02)

    def start(self, *words: str, **settings: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            words,
            cwd=self.folder,
            env=self.environment | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def finish(self, job: subprocess.Popen[str], typed: str = "") -> Result:
        output, errors = job.communicate(typed, timeout=90)
        return subprocess.CompletedProcess(job.args, job.returncode, output, errors)

    def lockstep(self, keys: str, *program: str, **settings: str) -> Result:
        return self.finish(self.start(LOCKSTEP, *keys.split(), "--", *program, **settings))

    def script(self, keys: str, script: str, *arguments: str, **settings: str) -> Result:
        return self.lockstep(keys, "sh", "-c", script, "sh", *arguments, **settings)

    def python_without_packages(self) -> str:
        python = self.folder / "python"
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "$@"\n')
        python.chmod(0o755)
        return str(python)

    def assert_ends(self, job: Result, status: int, *fragments: str) -> None:
        self.assertEqual(job.returncode, status, job.stdout + job.stderr)
        for fragment in fragments:
            self.assertIn(fragment, job.stdout + job.stderr)
