"""The host's end of the guest's relay: a program in a sandbox, and the bytes that it sends to its port."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sandgym.records import SetupError
from sandgym.records.text import MAX_OUTPUT
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.protocol import CommandResult


class Received(NamedTuple):
    """Bytes from one of the program's connections. There are none when it has closed."""

    link: int
    data: bytes


class Outgoing(NamedTuple):
    """Bytes for one of the program's connections. After the `last`, the connection is to end."""

    link: int
    data: bytes
    last: bool = False


class Relay:
    """Opens a port on the sandbox's own loopback. All that reaches it travels over the guest's stream."""

    def __init__(self, box: Box) -> None:
        self._box = box
        self.port = self._number(box.ask("listen")[0], "port")

    def start(self, command: str, env: Mapping[str, str]) -> None:
        """Start shell text in the workspace, with these variables added, and do not wait for it."""
        self._box.expect_python()
        try:
            self._box.ask("launch", command.encode(), env=dict(env), limit=MAX_OUTPUT)
        except OSError as error:
            raise SetupError(f"The harness could not start: {error.strerror}.") from error

    def send(self, outgoing: Outgoing) -> bool:
        """Send bytes, and say whether a client was still waiting for them."""
        header, _ = self._box.ask("relay_send", outgoing.data, link=outgoing.link, last=outgoing.last)
        return bool(header.get("delivered"))

    def exchange(
        self, outgoing: Outgoing | None, timeout: float, *, restart_clock: bool
    ) -> tuple[bool, Received | CommandResult]:
        """Send bytes, if there are any, and wait for what the program does next.

        Args:
            outgoing: What to send first.
            timeout: The seconds after which the program, and all that it started, is ended.
            restart_clock: Whether they count from now, and not from the last call that said so.

        Returns:
            Whether a client was still waiting for `outgoing`, and the next bytes or the program's end.
        """
        link, data, last = outgoing or (None, b"", False)
        header, body = self._box.ask(
            "relay", data, link=link, last=last, timeout=timeout, restart_clock=restart_clock
        )
        delivered = bool(header.get("delivered"))
        if "link" in header:
            return delivered, Received(self._number(header, "link"), body)
        output = body.decode(errors="replace")[:MAX_OUTPUT]
        timed_out = bool(header.get("timed_out"))
        return delivered, CommandResult(output, self._number(header, "exit_code"), timed_out)

    def stop(self) -> None:
        """End the program, if it still runs, and close the port."""
        self._box.ask("stop_relay")

    def _number(self, header: Mapping[str, Any], name: str) -> int:
        value = header.get(name)
        if not isinstance(value, int):
            self._box.channel.fail(f"The sandbox's relay sent no {name}.")
        return value
