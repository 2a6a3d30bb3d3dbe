"""A process that outlives its owner just long enough to remove the owner's containers.

A running container ends by itself when its stream closes. This catches the rest: paused, not yet started,
or with a stream that a forked child still holds. It is run as a script, to stay small while it waits.
"""

import contextlib
import os
import sys
import time

#: The engine may still be making a container that the owner asked for just before it died.
_LINGER = 3.0
_GIVE_UP = 120.0


def reap(owner: int, label: str) -> None:
    """Wait for the parent process `owner` to end, then remove the containers that carry `label`."""
    while os.getppid() == owner:
        time.sleep(0.2)

    import docker

    api = docker.from_env(timeout=20).api
    started = time.monotonic()
    while (waited := time.monotonic() - started) < _GIVE_UP:
        containers = api.containers(all=True, quiet=True, filters={"label": label})
        if not containers and waited > _LINGER:
            return
        for container in containers:
            with contextlib.suppress(docker.errors.APIError):  # It is removing itself.
                api.remove_container(container["Id"], force=True, v=True)
        time.sleep(0.5)


if __name__ == "__main__":
    reap(int(sys.argv[1]), sys.argv[2])
