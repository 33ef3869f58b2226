#!/usr/bin/env python3
"""Passes TCP connections on to a port on loopback, and delays all data in each direction.

It stands in for a long line, on any kernel. When its input ends, it prints how many bytes it has passed on.
"""

import argparse
import asyncio
import contextlib
import sys


class Line:
    def __init__(self, target: int, delay: float) -> None:
        self.target = target
        self.delay = delay
        self.bytes = 0

    async def carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def deliver() -> None:
            while True:
                due, data = await queue.get()
                await asyncio.sleep(due - loop.time())
                if not data or sink.is_closing():
                    return sink.close()
                sink.write(data)

        delivery = asyncio.create_task(deliver())
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 20):
                self.bytes += len(data)
                queue.put_nowait((loop.time() + self.delay, data))
        queue.put_nowait((loop.time() + self.delay, b""))
        await delivery

    async def connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(self.carry(reader, far_writer), self.carry(far_reader, writer))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host")
    parser.add_argument("port", type=int)
    parser.add_argument("target", type=int, help="the port on loopback")
    parser.add_argument("milliseconds", type=float)
    arguments = parser.parse_args()
    line = Line(arguments.target, arguments.milliseconds / 1000)
    await asyncio.start_server(line.connect, arguments.host, arguments.port)
    print("listening", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    print(line.bytes)


if __name__ == "__main__":
    asyncio.run(main())
