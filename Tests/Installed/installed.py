"""Installs a build into a scratch home folder. The first two arguments of each test are CMAKE and BUILD."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

CMAKE, BUILD, *ARGUMENTS = sys.argv[1:]


def run(*command, check=True, **options):
    """Returns the finished process, with its output and its errors together in `stdout`."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert not check or result.returncode == 0, f"{command} ended with {result.returncode}:\n{result.stdout}"
    return result


def skip(reason):
    print(f"skipped: {reason}")
    sys.exit(77)


@contextmanager
def installed():
    """Yields the prefix ~/lockstep, with an empty current folder beside it."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        # The tree is moved after it is installed, so that a path that was written into it cannot work.
        run(CMAKE, "--install", BUILD, "--prefix", home / "elsewhere")
        prefix = (home / "elsewhere").rename(home / "lockstep")
        (home / "work").mkdir()
        os.chdir(home / "work")
        os.environ.pop("LD_LIBRARY_PATH", None)
        yield prefix


def documents(prefix):
    return prefix / "share/doc/lockstep"
