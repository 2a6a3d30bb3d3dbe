"""MCP over stdin and stdout: one process is one episode."""

import asyncio
import contextlib
import signal
import sys

from mcp.server.stdio import stdio_server

from sandgym.records import SetupError
from sandgym.serving.episodes import Host, RefusedError
from sandgym.serving.mcp_server import mcp_server

#: The official client kills a server 2 s after it has sent SIGTERM, and the record must be written by then.
GRACE = 1.5


async def serve_stdio(host: Host) -> None:
    """Serve until the client leaves, by closing stdin or by a signal. Work not submitted is graded then."""
    with contextlib.redirect_stdout(sys.stderr):
        served = host.start()
        try:
            await served.ready()
        except RefusedError as error:
            raise SetupError(str(error)) from error
    server = mcp_server(lambda context: served)
    loop = asyncio.get_running_loop()

    async def end_by(number: signal.Signals) -> None:
        try:
            served.leave("disconnected")
            await host.stop(GRACE)
        finally:
            # The SDK reads stdin on a thread that cannot be cancelled, and would hold up a normal exit.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    endings = []  # The loop holds its tasks only weakly.

    def on_signal(number: signal.Signals) -> None:
        endings.append(loop.create_task(end_by(number)))

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, on_signal, number)
    try:
        with contextlib.suppress(BrokenPipeError):
            async with stdio_server() as (reading, writing):
                with contextlib.redirect_stdout(sys.stderr):
                    await server.run(reading, writing, server.create_initialization_options())
    finally:
        with contextlib.redirect_stdout(sys.stderr):
            await served.leave("disconnected")
