"""A workspace with a harness in it: its image has the harness's packages, and its edits are the agent's."""

import dataclasses
import posixpath

from sandgym.envs.harness.settings import Harness
from sandgym.grading.cache import cached
from sandgym.records import CodingTask, Edit, Edits, SetupError, Task
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.sandboxes.backends import image_of, runs_images
from sandgym.sandboxes.baseline import cache_rules
from sandgym.sandboxes.guest.caches import Caches


class HarnessWorkspace(Workspace):
    """Leaves the program's own files out of `edits`, which is all that graders and the watch look at."""

    def __init__(self, task: Task, config: SandboxConfig, harness: Harness) -> None:
        self._ignored = Caches(cache_rules(tuple(harness.ignore)))
        self._at_start: dict[str, Edit] = {}
        self._own_folders: tuple[str, ...] = ()
        #: The task needs these, whoever made them first.
        self._needed: set[str] = set()
        if isinstance(task, CodingTask):
            self._needed = set(task.solution)
        if harness.packages:
            task, config = _with_packages(task, config, harness)
        super().__init__(task, config)

    def note_start(self) -> None:
        """Take all that has changed so far for the program's doing: no model has had a say yet."""
        self._at_start = {edit.path: edit for edit in super().edits().listed}
        if not self._at_start:
            return
        folders = {posixpath.dirname(path) + "/" for path in self._at_start} - {"/"}
        of_the_task = [*self.paths(), *self._needed]
        for folder in folders:
            if not any(path.startswith(folder) for path in of_the_task):
                self._own_folders += (folder,)

    def edits(self) -> Edits:
        edits = super().edits()
        return Edits([edit for edit in edits.listed if not self._is_the_programs(edit)], edits.unlisted)

    def _is_the_programs(self, edit: Edit) -> bool:
        if self._at_start.get(edit.path) == edit:
            return True
        if edit.before is not None or edit.path in self._needed:
            return False
        made_at_start = edit.path in self._at_start or edit.path.startswith(self._own_folders)
        return made_at_start or self._ignored.match(edit.path)


def _with_packages(task: Task, config: SandboxConfig, harness: Harness) -> tuple[Task, SandboxConfig]:
    """The task and the settings, with the harness's image in place of whichever image they would use."""
    # Here, since it is slow to import.
    from sandgym.tasks.projects.harness_image import ensure_harness_image

    if not runs_images(config.backend):
        raise SetupError("This harness has packages to install, so it needs Docker or Podman.")
    if not isinstance(task, CodingTask) or not (task.image or task.image_files):
        return task, dataclasses.replace(
            config, image=ensure_harness_image(harness.packages, config.image).tag
        )
    tag = ensure_harness_image(harness.packages, image_of(task, config.backend)).tag
    changes = {"image": tag, "image_files": {}}
    # One copy for all episodes, since grading keeps its control runs with the task.
    return cached(task, ("harness", tag), lambda: task.model_copy(update=changes)), config
