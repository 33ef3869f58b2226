"""launch_ray.py ADDRESS FEWEST MOST CPUS GPUS AGENT...: the part of `lockstep run comm=ray` that talks to Ray.

It reserves a slot for each worker, runs a host agent in each slot, and carries the agents' streams, as ssh does for
other elastic jobs. The launcher decides everything else. RayTransport.cpp describes the lines that the two exchange.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from typing import Any, NoReturn

SECONDS_TO_CONNECT = 60
SECONDS_TO_RESERVE = 2  # Ray grants a reservation in milliseconds if it has room.
SECONDS_TO_START_ACTOR = 60


def tell(kind: str, slot: int, text: bytes = b"") -> None:
    sys.stderr.buffer.write(b"\x1elockstep-ray-1 %b %d %b\n" % (kind.encode(), slot, text))
    sys.stderr.buffer.flush()


def one_line(text: object) -> bytes:
    return " ".join(str(text).split()).encode(errors="replace")


def fail(reason: str) -> NoReturn:
    tell("failed", 0, one_line(reason))
    os._exit(1)


# Ray reads these when it is imported. The last two matter for `address=local`, which starts a Ray of its own.
os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "error")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
if sys.argv[1] == "local":
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Despite its name, this keeps Ray on loopback on Linux too.
try:
    import ray  # type: ignore[import-not-found, unused-ignore]
except ImportError as error:
    fail(
        f"comm=ray needs the Python package ray, which {sys.executable} cannot import ({error}). Install the "
        "cluster's version with pip, or set LOCKSTEP_PYTHON to a Python that has it"
    )


class Agent:
    """The actor that holds a slot. Ray sends the class by value, so the nodes do not need this file."""

    def place(self) -> str:
        context = ray.get_runtime_context()
        gpus = ",".join(context.get_accelerator_ids().get("GPU", []))
        return f"{ray.util.get_node_ip_address()} {context.get_node_id()} {gpus}"

    def start(self, words: list[str]) -> str | None:
        """Returns the reason if the agent cannot be run."""
        try:
            self.process = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
        except OSError as error:
            return f"cannot run {words[0]}: {error.strerror}"
        return None

    def write(self, data: bytes) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def read(self, stream: str) -> bytes:
        return os.read(getattr(self.process, stream).fileno(), 65536)


def connect(address: str) -> None:
    problem = f"cannot connect to Ray at {address}"
    advice = "Start a cluster with `ray start`, and run on one of its nodes, or give address=HOST:PORT"
    # For an address at which nothing answers, Ray itself keeps trying for many minutes.
    limit = threading.Timer(SECONDS_TO_CONNECT, fail, [f"{problem}: no answer for {SECONDS_TO_CONNECT} s. {advice}"])
    limit.start()
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if host:
            socket.create_connection((host.strip("[]"), int(port))).close()
        own = {"include_dashboard": False} if address == "local" else {}
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
    except Exception as error:
        if "Could not find any running Ray" in str(error):  # Ray's own advice names flags that we do not have.
            fail(f"found no Ray cluster on this host. {advice}")
        is_absent = isinstance(error, OSError) and "token" not in str(error).lower()
        fail(f"{problem}: {error}" + (f". {advice}" if is_absent else ""))
    limit.cancel()


class Slots:
    def __init__(self, fewest: int, most: int, cpus: int, gpus: int, agent: list[str], output: int) -> None:
        self.cpus, self.gpus, self.agent, self.output = cpus, gpus, agent, output
        bundle = {"CPU": cpus, "GPU": gpus} if gpus else {"CPU": cpus}
        # The fewest workers are reserved all at once, so that two jobs cannot each hold half of what they need.
        self.gang = ray.util.placement_group([bundle] * fewest, strategy="PACK")
        self.groups = [self.gang]
        self.bundles = [(self.gang, index) for index in range(fewest)]
        self.bundle, self.most = bundle, most
        self.has_all = asyncio.Event()
        self.inputs: dict[int, asyncio.Queue[bytes]] = {}
        self.connections: dict[int, asyncio.Task[None]] = {}

    async def reserve(self) -> None:
        """Asks for the further slots once the fewest are granted, and tells the launcher which not to wait for."""
        fewest = len(self.bundles)
        granted = asyncio.ensure_future(self.gang.ready())
        await asyncio.wait([granted], timeout=SECONDS_TO_RESERVE)
        if not granted.done():
            total, free = ray.cluster_resources(), ray.available_resources()
            room = " and ".join(f"{free.get(name, 0):g} of {total.get(name, 0):g} {name}s" for name in self.bundle)
            asked = f"{fewest} worker{'s' * (fewest > 1)} with cpus={self.cpus} gpus={self.gpus}"
            print(f"lockstep: Ray has no room yet for {asked}: {room} are free", file=sys.stderr, flush=True)
            for slot in range(self.most):
                tell("queued", slot)
        await granted
        self.groups += [ray.util.placement_group([self.bundle]) for _ in range(fewest, self.most)]
        self.bundles += [(group, 0) for group in self.groups[1:]]
        self.has_all.set()
        further = [asyncio.ensure_future(group.ready()) for group in self.groups[1:]]
        if further:
            await asyncio.wait(further, timeout=SECONDS_TO_RESERVE)
        for slot, grant in enumerate(further, fewest):
            if not grant.done():
                tell("queued", slot)
        await asyncio.sleep(SECONDS_TO_START_ACTOR)
        for slot in range(self.most):
            tell("queued", slot)

    async def carry(self, slot: int) -> None:
        """After the loss of a node, Ray moves the slot's bundle to another, and the new actor waits for that."""
        await self.has_all.wait()
        strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(*self.bundles[slot])
        options = {"num_cpus": self.cpus, "num_gpus": self.gpus, "scheduling_strategy": strategy, "max_concurrency": 3}
        actor = ACTOR.options(**options).remote()
        streams: list[asyncio.Task[None]] = []
        try:
            tell("placed", slot, (await actor.place.remote()).encode())
            if reason := await actor.start.remote(self.agent):
                return tell("line", slot, one_line(reason))
            streams += map(asyncio.create_task, (self.copy_errors(actor, slot), self.copy_output(actor)))
            streams.append(asyncio.create_task(self.copy_input(actor, slot)))
            await asyncio.gather(*streams[:2])
        except ray.exceptions.RayActorError:
            tell("line", slot, b"Ray has lost the node, or the actor on it")
        except ray.exceptions.RayError as error:
            fail(f"Ray cannot run the job: {error}")
        finally:
            for stream in streams:
                stream.cancel()
            ray.kill(actor)

    async def copy_input(self, actor: Any, slot: int) -> None:
        # One call at a time, because an actor with several threads may reorder them.
        with contextlib.suppress(ray.exceptions.RayActorError):
            while True:
                await actor.write.remote(await self.inputs[slot].get())

    async def copy_output(self, actor: Any) -> None:
        while data := await actor.read.remote("stdout"):
            while data:
                data = data[os.write(self.output, data) :]

    async def copy_errors(self, actor: Any, slot: int) -> None:
        rest = b""
        while data := await actor.read.remote("stderr"):
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                tell("line", slot, line)

    def note_end(self, slot: int, connection: asyncio.Task[None]) -> None:
        if not connection.cancelled() and connection.exception():
            fail(f"cannot carry the workers' streams through Ray: {connection.exception()}")
        tell("ended", slot)

    async def serve(self) -> None:
        reserving = asyncio.create_task(self.reserve())
        reserving.add_done_callback(
            lambda task: task.cancelled() or not task.exception() or fail(f"{task.exception()}")
        )
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            kind, number, text = line.split(b" ", 2)
            slot = int(number)
            if kind == b"open":
                self.inputs[slot] = asyncio.Queue()
                self.connections[slot] = asyncio.create_task(self.carry(slot))
                self.connections[slot].add_done_callback(functools.partial(self.note_end, slot))
            elif kind == b"send":
                self.inputs[slot].put_nowait(text)
            elif kind == b"kill":
                self.connections[slot].cancel()
            else:
                break


async def main() -> None:
    address, fewest, most, cpus, gpus, *agent = sys.argv[1:]
    output = os.dup(1)
    os.dup2(2, 1)  # Ray prints notices on standard output, which belongs to the workers.
    connect(address)
    # When every process of the host gets SIGTERM, the workers still need this one while they save their work.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    has_gpus = ray.cluster_resources().get("GPU", 0) > 0
    slots = Slots(int(fewest), int(most), int(cpus), int(gpus or has_gpus), agent, output)
    await slots.serve()
    # If this process is killed instead, Ray releases the slots as soon as it notices.
    for group in slots.groups:
        ray.util.remove_placement_group(group)
    ray.shutdown()
    os._exit(0)


ACTOR: Any = ray.remote(Agent)
asyncio.run(main())
