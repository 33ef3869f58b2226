"""Two hosts, which are network namespaces joined by a virtual cable."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

SKIPPED = 77
ADDRESSES = ("10.77.0.1", "10.77.0.2")
HOSTS = [f"lockstep-{os.getpid()}-{name}" for name in "ab"]


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


def make_hosts():
    for host in HOSTS:
        ip("netns", "add", host)
    ip("-n", HOSTS[0], "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", HOSTS[1])
    for host, address in zip(HOSTS, ADDRESSES, strict=True):
        ip("-n", host, "address", "add", f"{address}/24", "dev", "cable")
        for device in ("lo", "cable"):
            ip("-n", host, "link", "set", device, "up")
    # After a link is cut, mpiexec lives on until TCP gives up on the other host. Make that 13 s rather than 15 minutes.
    for index in (0, 1):
        subprocess.run(
            [*on(index), "sh", "-c", "echo 5 > /proc/sys/net/ipv4/tcp_retries2"], check=True, capture_output=True
        )


def on(index):
    name = HOSTS[index]
    return ["ip", "netns", "exec", name, "unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name]


@contextlib.contextmanager
def two_hosts():
    """Creates the two hosts, or exits as skipped if that fails. On leaving, it ends all processes on them."""
    try:
        try:
            make_hosts()
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"skipped: network namespaces need iproute2 and the privilege to make them: {error}")
            sys.exit(SKIPPED)
        yield
    finally:
        for host in HOSTS:
            if Path("/run/netns", host).exists():
                left = subprocess.run(["ip", "netns", "pids", host], capture_output=True, text=True).stdout.split()
                subprocess.run(["kill", "-9", *left], capture_output=True)
                ip("netns", "delete", host)
