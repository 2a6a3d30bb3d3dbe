import ast
import json
import random
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from sandgym.records import HarnessError
from sandgym.records.text import cut
from sandgym.sandboxes import SandboxConfig, guest
from sandgym.sandboxes.baseline import Baseline
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.channel import Channel
from sandgym.sandboxes.guest.capture import Capture
from sandgym.sandboxes.guest.frames import MAX_BODY, MAX_HEADER, FrameError, FrameReader, encode
from sandgym.sandboxes.link import Link


def some_frames(chance):
    def text():
        return "".join(chance.choices('a"\\\n\0é世\udcff🙂', k=chance.randrange(8)))

    return [
        (
            {text(): [text(), chance.random(), None] for _ in range(chance.randrange(3))},
            chance.randbytes(size),
        )
        for size in chance.choices([0, 1, 8, 300, 70_000], k=chance.randrange(1, 8))
    ]


def pieces(chance, whole):
    cuts = sorted(chance.choices(range(len(whole) + 1), k=chance.randrange(30)))
    return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, len(whole)], strict=True)]


def read_all(parts):
    reader, frames = FrameReader(), []
    for part in parts:
        reader.feed(part)
        frames += iter(reader.take, None)
    return frames


def test_frames_come_back_however_the_stream_is_split():
    for seed in range(300):
        chance = random.Random(seed)
        frames = some_frames(chance)
        assert read_all(pieces(chance, b"".join(encode(*frame) for frame in frames))) == frames, seed


def test_a_stream_that_breaks_off_gives_only_its_whole_frames():
    for seed in range(300):
        chance = random.Random(seed)
        frames = some_frames(chance)
        stream = b"".join(encode(*frame) for frame in frames)
        broken = stream[: -chance.randint(1, len(encode(*frames[-1])))]
        assert read_all(pieces(chance, broken)) == frames[:-1], seed


def test_a_damaged_stream_gives_frames_or_a_frame_error_and_nothing_else():
    refused = 0
    for seed in range(1000):
        chance = random.Random(seed)
        stream = bytearray(b"".join(encode(header, body[:9]) for header, body in some_frames(chance)))
        for _ in range(3):
            stream[chance.randrange(len(stream))] = chance.randrange(256)
        try:
            assert all(isinstance(header, dict) for header, _ in read_all(pieces(chance, bytes(stream)))), (
                seed
            )
        except FrameError:
            refused += 1
    assert refused > 300


@pytest.mark.parametrize(
    "stream",
    [
        struct.pack(">II", MAX_HEADER + 1, 0),
        struct.pack(">II", 2, MAX_BODY + 1),
        struct.pack(">II", 2, 0) + b"[]",
        struct.pack(">II", 200_000, 0) + b"[" * 200_000,
    ],
    ids=["header", "body", "list", "deep"],
)
def test_a_frame_past_the_limits_is_refused_before_it_is_read(stream):
    with pytest.raises(FrameError):
        read_all([stream])


def test_the_guest_cuts_output_as_the_host_does():
    class Unwatched:
        def watch(self, *_):
            pass

    for seed in range(500):
        chance = random.Random(seed)
        text, limit = "".join(chance.choices("ab\n世", k=chance.randrange(1500))), chance.randint(1, 300)
        capture = Capture(Unwatched(), -1, limit)
        for piece in pieces(chance, text):
            capture.add(piece)
        assert capture._text() == cut(text, limit), seed


def lying_guest(reply):
    ours, theirs = socket.socketpair()

    def serve():
        with theirs:
            theirs.sendall(encode({}) * 2 + reply)
            while theirs.recv(65536):
                pass

    threading.Thread(target=serve, daemon=True).start()
    return Box(Channel(Link(ours), {"workdir": "/workspace"}, reusable=False), Channel.close)


@pytest.mark.parametrize(
    "files", [{"../a": None}, {"/etc/a": None}, {"a": [1]}, {"a": 5}, "a", None], ids=json.dumps
)
def test_the_host_takes_no_path_or_description_on_trust(files):
    with lying_guest(encode({"files": files})) as box, pytest.raises(HarnessError):
        Baseline(SandboxConfig(), {}, []).edits(box, [])


@pytest.mark.parametrize("reply", [b"not a frame", encode({"exit_code": "0"}), encode({"fault": "Oops"})])
def test_a_broken_reply_is_our_fault_and_ends_the_sandbox(reply):
    with lying_guest(reply) as box:
        for _ in range(2):
            with pytest.raises(HarnessError):
                box.run("true")


def test_the_guest_is_written_for_python_3_9():
    sources = list(Path(guest.__file__).parent.glob("*.py"))
    assert len(sources) > 10
    for source in sources:
        ast.parse(source.read_text(), feature_version=(3, 9))


def test_the_host_imports_none_of_the_guests_linux_only_code():
    script = "import sys, sandgym.sandboxes, sandgym.tools.files; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    of_guest = {name.rpartition(".")[2] for name in loaded if ".guest." in name}
    assert of_guest == {"caches", "content", "frames"}
