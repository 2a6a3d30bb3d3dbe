"""A task laid down in a sandbox, and the baseline that its changes are measured against."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

from sandgym.records import CodingTask, Edits, File, HarnessError, SetupError, Task, WreckedError
from sandgym.sandboxes.backends import image_of
from sandgym.sandboxes.baseline import Baseline
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.bytecode.supply import Supply
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.layout import overlay_variables
from sandgym.sandboxes.pool import Role, empty_sandbox, own_pool

SETUP_SECONDS = 1800.0
#: From this many files on, mending a grading sandbox's last workspace beats writing a new one.
_FILES_WORTH_KEEPING = 200


class Workspace:
    """A sandbox that holds a task's files, after its set-up. Use it in a `with`, or close it.

    Args:
        task: The task to lay down. Any but a `CodingTask` gets an empty workspace.
        config: The sandbox's settings, or a back end's name. The task's own settings are laid over them.

    Attributes:
        task: The task.
        sandbox: The `Sandbox` that holds it.
        config: The settings in force: those given, and what the task adds.

    Raises:
        SetupError: The sandbox does not start, the files do not fit, or the task's set-up fails.
    """

    def __init__(self, task: Task, config: str | SandboxConfig = "auto") -> None:
        coding = task if isinstance(task, CodingTask) else CodingTask(id=task.id)
        self.task = task
        self._given = SandboxConfig.of(config)
        self.config = _for_task(self._given, coding)
        self.baseline = Baseline(self.config, coding.tree(), caches_of(coding))
        self._bytecode: Supply | None = None
        if self.config.bytecode and not _has_unreadable_files(coding):
            self._bytecode = Supply(self.config, self.baseline)
        self._git = coding.git
        self._setup = coding.setup
        self._role: Role = "plays"
        #: In a fork: what had changed before this sandbox took its stamps.
        self._inherited: list[str] = []
        try:
            self.sandbox = self._open("plays")
        except HarnessError:
            # No agent has acted yet, so a lost sandbox costs only another start.
            self.sandbox = self._open("plays")
        self._offer_bytecode(self.sandbox)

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

    def clean_copy(self, *, network: bool = False) -> "Workspace":
        """Another sandbox at the baseline, for grading. It never serves an agent, before or after."""
        with _in_mid_episode():
            return _Copy(self, self._open("grades", network), "grades", inherited=[])

    def sibling(self, task: Task, *, network: bool = False) -> "Workspace":
        """A workspace for another task, with the settings that this one was given."""
        with _in_mid_episode():
            return Workspace(task, _with_network(self._given, network))

    def fork(self, *, network: bool = False) -> "Workspace":
        """An independent copy: files, the shell's folder and its exported variables, but no processes."""
        with _in_mid_episode():
            box = empty_sandbox(_with_network(self.config, network), self._role)
        with _closed_on_error(box):
            self.sandbox.copy_into(box)
            changed = self.baseline.changed_paths(self.sandbox, self._inherited)
            self._stamp(box)
        self._offer_bytecode(box)
        return _Copy(self, box, self._role, inherited=changed)

    def close(self) -> None:
        """Give the sandbox up. The baseline stays readable."""
        self.sandbox.close()

    def _open(self, role: Role, network: bool = False) -> Box:
        """A sandbox at the baseline. What set-up does in the agent's sandbox becomes part of the baseline."""
        box = own_pool().lease(_with_network(self.config, network), role)
        with _closed_on_error(box):
            try:
                self._lay(box, role)
                self._stamp(box)
                if self._setup:
                    self._run_setup(box, self._setup)
                    if role == "plays":
                        self.baseline.absorb_setup(box)
                    else:
                        self._revert_to_baseline(box)
                    self._stamp(box)
                if role == "plays" and self.baseline.is_patched():
                    self._hide_patches(box)
                if self._git:
                    # Any history that the image or the set-up brought goes first.
                    box.apply({".git": None, **self.baseline.repository})
                if role == "grades" and self._bytecode:
                    self._bytecode.lay(box)
            except (OSError, WreckedError) as error:
                raise SetupError(
                    f"The task {self.task.id} could not be laid down: {error}. "
                    f"A workspace holds a quarter of memory_mb, which is {self.config.memory_mb}."
                ) from error
        return box

    def _offer_bytecode(self, box: Box) -> None:
        """Only a sandbox that is reused is sure to have the Python of the one that compiles."""
        if self._bytecode and box.channel.reusable:
            box.prepare_bytecode = self._bytecode.prepare

    def _lay(self, box: Box, role: Role) -> None:
        """Write the task's files, but for those that an earlier grading run left intact.

        The agent's are all written anew, in the order of their names. A file that was written apart from the
        rest would show, by its times, inode or place in a listing, where this task's bug lies.
        """
        tree, channel = self.baseline.laid, box.channel
        kept, channel.kept = channel.kept, None
        missing = dict(sorted(tree.items()))
        if kept is not None:
            unwanted = [path for path, file in kept.items() if tree.get(path) != file]
            intact, _ = box.ask("restore", unwanted=unwanted)
            for path in intact["paths"]:
                missing.pop(path, None)
        box.apply(missing)
        if role == "grades" and len(tree) >= _FILES_WORTH_KEEPING and channel.reusable and not self._setup:
            channel.kept = tree

    def _hide_patches(self, box: Box) -> None:
        """Write every file again, so that those which the task has patched look like the rest."""
        box.ask("rewrite", caches=self.baseline.rules, timeout=SETUP_SECONDS)
        # git's index holds each file's old times too.
        box.execute("[ ! -d .git ] || git update-index -q --refresh", SETUP_SECONDS)
        self._stamp(box)

    def _stamp(self, box: Box) -> None:
        """Have the guest note each file's inode and times, by which it finds later changes."""
        box.channel.post("stamp", caches=self.baseline.rules, to_keep=box.channel.kept is not None)

    def _run_setup(self, box: Box, command: str) -> None:
        result = box.execute(command, SETUP_SECONDS, max_output=2000)
        if result.exit_code:
            how = f"ran past {SETUP_SECONDS:.0f} s" if result.timed_out else f"exited with {result.exit_code}"
            raise SetupError(f"The set-up of the task {self.task.id} {how}:\n{result.output}")

    def _revert_to_baseline(self, box: Box) -> None:
        """Set-up runs again for what it does outside the workspace. Inside, it may not do the same twice."""
        edits = self.baseline.edits(box, list(self.baseline.set_up)).listed
        restorable = self.originals([edit.path for edit in edits])
        box.apply(
            {edit.path: edit.before for edit in edits if edit.before is None or edit.path in restorable}
        )


class _Copy(Workspace):
    """A workspace that shares another's task and baseline, in a sandbox that is already filled."""

    def __init__(self, original: Workspace, sandbox: Box, role: Role, inherited: list[str]) -> None:
        self.task = original.task
        self._given = original._given
        self.config = original.config
        self.baseline = original.baseline
        self.sandbox = sandbox
        self._setup = original._setup
        self._git = original._git
        self._bytecode = original._bytecode
        self._role = role
        self._inherited = inherited


@contextlib.contextmanager
def _closed_on_error(box: Box) -> Iterator[None]:
    try:
        yield
    except BaseException:
        box.close()
        raise


@contextlib.contextmanager
def _in_mid_episode() -> Iterator[None]:
    """The settings have worked once, so a failure now is ours and not the user's."""
    try:
        yield
    except SetupError as error:
        raise HarnessError(str(error)) from error


def caches_of(task: CodingTask) -> list[str]:
    """What the agent does to its repository is never a change, whatever the task's own globs say."""
    return [*task.caches, ".git"] if task.git and task.caches[-1:] != [".git"] else task.caches


def _has_unreadable_files(task: CodingTask) -> bool:
    """Whether the agent is told not to read some files. Their bytecode would give away what they hold."""
    return bool(task.off_limits or getattr(task, "no_reading", ()))


def _with_network(config: SandboxConfig, network: bool) -> SandboxConfig:
    return dataclasses.replace(config, network=True) if network else config


def _for_task(config: SandboxConfig, task: CodingTask) -> SandboxConfig:
    if not any((task.image, task.image_files, task.workdir, task.root, task.env, task.memory_mb, task.cpus)):
        return config
    return dataclasses.replace(
        config,
        image=image_of(task, config.backend) or config.image,
        workdir=task.workdir or config.workdir,
        root=task.root or config.root,
        writable_image=task.root or config.writable_image,
        env=overlay_variables(config.env, task.env),
        cpus=max(config.cpus, task.cpus or 0),
        memory_mb=max(config.memory_mb, task.memory_mb or 0),
    )
