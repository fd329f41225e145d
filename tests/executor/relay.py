"""`python relay.py PORT TO_PORT` forwards on loopback. Frozen, it is a network that drops all."""

import asyncio
import sys
from contextlib import closing, suppress

HOST = "127.0.0.1"


async def copy(reader, writer):
    with suppress(OSError), closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


async def forward(reader, writer):
    far_reader, far_writer = await asyncio.open_connection(HOST, int(sys.argv[2]))
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def main():
    async with await asyncio.start_server(forward, HOST, int(sys.argv[1])):
        await asyncio.sleep(240)


asyncio.run(main())
