"""A task laid down in a sandbox, and the baseline that its changes are measured against."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

from sandgym.records import CodingTask, Edits, File, HarnessError, SetupError, Task, WreckedError
from sandgym.sandboxes.backends import choose
from sandgym.sandboxes.baseline import Baseline
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.pool import Role, empty_sandbox, own_pool

SETUP_SECONDS = 1800.0
#: From this many files on, mending the last episode's workspace beats writing a new one.
_FILES_WORTH_KEEPING = 200


class Workspace:
    """A sandbox that holds a `CodingTask`'s files, after its set-up. Any other task gets an empty one."""

    sandbox: Box

    def __init__(self, task: Task, config: str | SandboxConfig = "auto") -> None:
        coding = task if isinstance(task, CodingTask) else CodingTask(id=task.id)
        self.task = task
        #: The settings in force: those given, and what the task adds.
        self.config = _for_task(SandboxConfig.of(config), coding)
        self.baseline = Baseline(self.config, coding.tree(), coding.caches)
        self._setup = coding.setup
        self._role: Role = "plays"
        #: In a fork: what had changed before this sandbox took its stamps.
        self._inherited: list[str] = []
        try:
            self._open(first=True)
        except HarnessError:
            self._open(first=True)  # No agent has acted yet, so a lost sandbox costs only another start.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def edits(self) -> Edits:
        """How the files differ from the baseline, as bytes, with the task's caches left out."""
        return self.baseline.edits(self.sandbox, self._inherited)

    def paths(self) -> list[str]:
        """The files of the baseline."""
        return self.baseline.paths()

    def originals(self, paths: Sequence[str]) -> dict[str, File]:
        """What these files held at the baseline. One that did not exist, or is too large, is left out."""
        return {path: file for path, file in self.baseline.originals(paths).items() if isinstance(file, File)}

    def clean_copy(self) -> Self:
        """Another sandbox at the baseline, for grading. It never serves an agent, before or after."""
        other = copy.copy(self)
        other._role, other._inherited = "grades", []
        with _in_mid_episode():
            other._open(first=False)
        return other

    def fork(self) -> Self:
        """An independent copy: files, the shell's folder and its exported variables, but no processes."""
        other = copy.copy(self)
        with _in_mid_episode():
            other.sandbox = empty_sandbox(self.config, self._role)
        with other._closed_on_error():
            self.sandbox.copy_into(other.sandbox)
            other._inherited = self.baseline.changed_paths(self.sandbox, self._inherited)
            other._mark()
        return other

    def close(self) -> None:
        """Give the sandbox up. The baseline stays readable."""
        self.sandbox.close()

    def _open(self, first: bool) -> None:
        self.sandbox = own_pool().lease(self.config, self._role)
        with self._closed_on_error():
            try:
                self._lay()
                self._mark()
                if self._setup:
                    self._run_setup(self._setup, first)
            except (OSError, WreckedError) as error:
                raise SetupError(
                    f"The task {self.task.id} could not be laid down: {error}. "
                    f"A workspace holds a quarter of memory_mb, which is {self.config.memory_mb}."
                ) from error

    def _lay(self) -> None:
        tree, channel = self.baseline.laid, self.sandbox.channel
        kept, channel.kept = channel.kept, None
        missing = dict(tree)
        if kept is not None:
            unwanted = [path for path, file in kept.items() if tree.get(path) != file]
            for path in self.sandbox.ask("restore", unwanted=unwanted)[0]["paths"]:
                missing.pop(path, None)
        self.sandbox.apply(missing)
        if len(tree) >= _FILES_WORTH_KEEPING and channel.reusable and not self._setup:
            channel.kept = tree

    def _mark(self) -> None:
        channel = self.sandbox.channel
        channel.post("mark", caches=self.baseline.rules, to_keep=channel.kept is not None)

    def _run_setup(self, command: str, first: bool) -> None:
        result = self.sandbox.execute(command, SETUP_SECONDS, max_output=2000)
        if result.exit_code:
            how = f"ran past {SETUP_SECONDS:.0f} s" if result.timed_out else f"exited with {result.exit_code}"
            raise SetupError(f"The set-up of the task {self.task.id} {how}:\n{result.output}")
        if first:
            self.baseline.absorb_setup(self.sandbox)
        else:
            # Set-up runs again for what it does outside the workspace. Inside, it may not do the same twice.
            edits = self.baseline.edits(self.sandbox, list(self.baseline.set_up)).listed
            held = self.originals([edit.path for edit in edits])
            self.sandbox.apply({e.path: e.before for e in edits if e.before is None or e.path in held})
        self._mark()

    @contextlib.contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.sandbox.close()
            raise


@contextlib.contextmanager
def _in_mid_episode() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise HarnessError(str(error)) from error


def _for_task(config: SandboxConfig, task: CodingTask) -> SandboxConfig:
    if not (task.image or task.image_files or task.workdir or task.root or task.env or task.memory_mb):
        return config
    return dataclasses.replace(
        config,
        image=_built_image(config, task) if task.image_files else task.image or config.image,
        workdir=task.workdir or config.workdir,
        root=task.root or config.root,
        writable_image=task.root or config.writable_image,
        env={**config.env, **task.env},
        memory_mb=max(config.memory_mb, task.memory_mb or 0),
    )


def _built_image(config: SandboxConfig, task: CodingTask) -> str:
    from sandgym.sandboxes.docker.containers import DockerBackend
    from sandgym.sandboxes.docker.image import build_context

    backend = choose(config.backend)
    if not isinstance(backend, DockerBackend):
        raise SetupError(f"The task {task.id} has a Dockerfile, so it needs the Docker back end.")
    return build_context(
        backend.engine, {path: task.file(path, data) for path, data in task.image_files.items()}
    )
