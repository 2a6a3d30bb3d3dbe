"""Looks at sandboxes from the host's side."""

import contextlib
import socket
import threading
import time

from sandgym.sandboxes.docker.engine import OWNER_LABEL, engine


def container_of(box):
    return box.channel._link._container


def containers_of(owner):
    return engine().api.containers(all=True, quiet=True, filters={"label": f"{OWNER_LABEL}={owner}"})


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.1)


class Relay:
    """A second address for the engine, whose connections a test can cut or stall."""

    def __init__(self, path):
        self.address = f"unix://{path}"
        self.flowing = threading.Event()
        self.flowing.set()
        self._engine = engine().api._custom_adapter.socket_path
        self._links = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen(64)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(self._engine)
                self._links += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.flowing.wait()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        for link in self._links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        self.flowing.set()
        for link in (self._listener, *self._links):
            link.close()
