"""The UE's connections to its BS, against small servers on loopback."""

import asyncio
from contextlib import asynccontextmanager, suppress

from csilink_ue.transport import Transport


@asynccontextmanager
async def calling(answers_per_connection):
    """A call to a server which drops a connection at the request after so many."""

    async def answer(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            for _ in range(answers_per_connection):
                await reader.readuntil(b"\r\n\r\n")
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no")
                await asyncio.sleep(0)
                writer.write(b"k")
            await reader.read(1)
        writer.close()

    async def call():
        return (await transport.call(url, b"", limit=2))[1]

    transport = Transport({})
    async with await asyncio.start_server(answer, "127.0.0.1", 0, backlog=512) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with asyncio.timeout(60):
            yield call
        await transport.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})


def test_a_call_may_be_cancelled_at_any_step():
    async def main():
        async with calling(10**6) as call:
            for steps in range(30):
                calls = [asyncio.create_task(call()) for _ in range(100)]
                for _ in range(steps):
                    await asyncio.sleep(0)
                for one in calls:
                    one.cancel()
                await asyncio.wait(calls)
            return await asyncio.gather(*(call() for _ in range(100)))

    assert asyncio.run(main()) == [b"ok"] * 100


def test_a_call_gets_through_however_many_kept_connections_are_stale():
    async def main():
        async with calling(1) as call:
            await asyncio.gather(*(call() for _ in range(8)))
            return [await call() for _ in range(8)]

    assert asyncio.run(main()) == [b"ok"] * 8
