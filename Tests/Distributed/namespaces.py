"""Up to eight hosts, which are network namespaces, each with a virtual cable to one switch."""

import contextlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

SKIPPED = 77
ADDRESSES = [f"10.77.0.{number}" for number in range(1, 9)]
HOSTS = [f"lockstep-{os.getpid()}-{name}" for name in "abcdefgh"]
SWITCH = f"lockstep-{os.getpid()}-switch"


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


def make_hosts(count):
    ip("netns", "add", SWITCH)
    ip("-n", SWITCH, "link", "add", "switch", "up", "type", "bridge")
    for index, host in enumerate(HOSTS[:count]):
        ip("netns", "add", host)
        ip("-n", host, "link", "add", "cable", "type", "veth", "peer", "name", f"port{index}", "netns", SWITCH)
        ip("-n", SWITCH, "link", "set", f"port{index}", "master", "switch", "up")
        ip("-n", host, "address", "add", f"{ADDRESSES[index]}/24", "dev", "cable")
        for device in ("lo", "cable"):
            ip("-n", host, "link", "set", device, "up")
        # After a link is cut, mpiexec lives on until TCP gives up on the other host. Make that 13 s, not 15 minutes.
        subprocess.run(
            [*on(index), "sh", "-c", "echo 5 > /proc/sys/net/ipv4/tcp_retries2"], check=True, capture_output=True
        )


def on(index):
    name = HOSTS[index]
    return ["ip", "netns", "exec", name, "unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name]


def limit_rate(count, gigabits):
    """Limits how much each of the first `count` hosts can send in a second."""
    shaper = ["tbf", "rate", f"{gigabits * 1000:.0f}mbit", "burst", "512kb", "latency", "50ms"]
    for host in HOSTS[:count]:
        subprocess.run(["tc", "-n", host, "qdisc", "replace", "dev", "cable", "root", *shaper], check=True)


def job_commands(backend, places, program, folder):
    """Returns the (command line, environment) pairs that start `program` as a job. `places` gives the host of each
    rank, and must be in ascending order under MPI. A helper for mpiexec is written to `folder`."""
    if backend == "gloo":
        rendezvous = {"WORLD_SIZE": str(len(places)), "MASTER_ADDR": ADDRESSES[places[0]], "MASTER_PORT": "29500"}
        return [([*on(host), *program], {"RANK": str(rank), **rendezvous}) for rank, host in enumerate(places)]
    used = sorted(set(places))
    cases = "".join(f'{ADDRESSES[host]}) shift; exec {shlex.join(on(host))} sh -c "$*";;\n' for host in used)
    ssh = Path(folder, "remote-shell")
    ssh.write_text(f"#!/bin/sh\ncase $1 in\n{cases}esac\n")
    ssh.chmod(0o700)
    mpiexec = [*on(used[0]), os.environ.get("TEST_MPIEXEC", "mpiexec"), "--bind-to", "none", "-n", str(len(places))]
    mpiexec += ["--host", ",".join(f"{ADDRESSES[host]}:{places.count(host)}" for host in used)]
    if os.environ.get("TEST_MPI") == "mpich":
        network = {"UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "cable", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "cable"}
        return [([*mpiexec, "-launcher", "rsh", "-launcher-exec", str(ssh), *program], network)]
    options = {"plm_rsh_agent": str(ssh), "pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "cable"}
    if len(places) > len(os.sched_getaffinity(0)):  # MPI cannot see that the hosts share their cores.
        options["mpi_yield_when_idle"] = "1"
    mpiexec += ["--allow-run-as-root", "--leave-session-attached"]
    return [([*mpiexec, *program], {f"OMPI_MCA_{name}": text for name, text in options.items()})]


@contextlib.contextmanager
def hosts(count):
    """Creates the hosts, or exits as skipped if that fails. On leaving, it ends all processes on them."""
    try:
        try:
            make_hosts(count)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"skipped: network namespaces need iproute2 and the privilege to make them: {error}")
            sys.exit(SKIPPED)
        yield
    finally:
        for host in (*HOSTS, SWITCH):
            if Path("/run/netns", host).exists():
                left = subprocess.run(["ip", "netns", "pids", host], capture_output=True, text=True).stdout.split()
                subprocess.run(["kill", "-9", *left], capture_output=True)
                ip("netns", "delete", host)
