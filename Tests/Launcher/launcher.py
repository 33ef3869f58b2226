"""launcher.py SUITE LOCKSTEP TRAINEE: runs one suite of the tests of `lockstep run`, `lockstep check` and torchrun."""

import shutil
import subprocess
import sys
import unittest

import cluster
import elastic
import mpich
import on_globus
import on_ray
import over_grpc
import processes
import starting
import support
import torchrun
import training

modules = (starting, processes, training, elastic, torchrun, mpich, on_ray, on_globus, over_grpc)
module = next(module for module in modules if hasattr(module, support.SUITE))
if module is torchrun and torchrun.TORCHRUN == "torchrun" and not shutil.which("torchrun"):
    print("skipped: torchrun is not on the PATH, and LOCKSTEP_TORCHRUN is not set")
    sys.exit(77)
suite = getattr(module, support.SUITE)
if package := getattr(suite, "package", None):
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{package}'))"
    if subprocess.run([support.CLUSTER_PYTHON, "-Ic", probe], check=False).returncode != 0:
        print(f"skipped: {support.CLUSTER_PYTHON} lacks {package}; LOCKSTEP_CLUSTER_PYTHON names another Python")
        sys.exit(77)
if issubclass(suite, cluster.ClusterTest) and not cluster.is_possible():
    print("skipped: network namespaces need iproute2 and the privilege to make them")
    sys.exit(77)
unittest.main(module, argv=[sys.argv[0], *(sys.argv[4:] or [support.SUITE])])
