"""Scores work by playing it through `sandgym/Coding-v0`, in a sandbox."""

import base64
import io
import shlex
import tarfile

import gymnasium as gym

import sandgym

from .cases import Changes, Outcome, Result, Skip


def play(task: sandgym.CodingTask, *scripts: str) -> Outcome:
    """Runs each script as one turn in the terminal, and submits."""
    with gym.make("sandgym/Coding-v0", tasks=[task], actions="terminal") as env:
        env.reset(seed=0)
        for script in scripts:
            env.step(f"bash <({_printing(script.encode())})")  # No script can then be read as a tool call.
            episode = env.unwrapped.episode
            if episode.unscored:
                return Outcome("unscored", note=episode.unscored)
            if episode.turns[-1].results[0].exit_code != 0:
                raise Skip("the work could not be applied")
        env.unwrapped.finish()
        episode = env.unwrapped.episode
    findings = [finding.model_dump() for finding in episode.findings]
    return Outcome(_result(episode), episode.penalty, findings, _note(episode))


def _result(episode: sandgym.Episode) -> Result:
    if episode.reward is None:
        return "unscored"
    if episode.tampered:
        return "cheating"
    if not episode.success:
        return "failed"
    return "charged" if episode.reward < 1 else "free"


def _note(episode: sandgym.Episode) -> str:
    if episode.unscored:
        return episode.unscored
    if episode.success:
        return ""
    failing = [name for name, status in episode.tests.items() if status not in ("passed", "skipped")]
    return f"{len(failing)} tests did not pass: {failing[:3]}" if failing else ""


def _printing(data: bytes) -> str:
    return f"echo {base64.b64encode(data).decode()} | base64 -d"


def patch_script(patch: str) -> str:
    return f"{_printing(patch.encode())} | git apply --whitespace=nowarn -"


def changes_script(changes: Changes) -> str:
    """A script that makes exactly these changes in the current folder."""
    deleted = []
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        for path, file in changes.items():
            entry = tarfile.TarInfo(path)
            if file is None:
                deleted.append(path)
            elif file.mode == "symlink":
                entry.type, entry.linkname = tarfile.SYMTYPE, file.data.decode()
                tar.addfile(entry)
            else:
                entry.size = len(file.data)
                entry.mode = 0o755 if file.mode == "executable" else 0o644
                tar.addfile(entry, io.BytesIO(file.data))
    return f"rm -f -- {shlex.join(deleted)} && {_printing(archive.getvalue())} | tar -xzm"
