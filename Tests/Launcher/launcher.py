"""launcher.py SUITE LOCKSTEP TRAINEE: runs one suite of the tests of `lockstep run` and `lockstep check`."""

import shutil
import sys
import unittest

import processes
import starting
import support
import training

if support.SUITE == "Torchrun" and not shutil.which("torchrun"):
    print("skipped: torchrun is not on the PATH")
    sys.exit(77)
module = next(module for module in (starting, processes, training) if hasattr(module, support.SUITE))
unittest.main(module, argv=[sys.argv[0], *(sys.argv[4:] or [support.SUITE])])
