"""`record=FOLDER`: an environment and its clones add each finished episode to a run folder."""

import logging
import os
from pathlib import Path

from sandgym.envs.description import Described, describe_env
from sandgym.records import Episode, HarnessError
from sandgym.records.errors import describe_error
from sandgym.runs.reader import RECORDED, Manifest
from sandgym.runs.recorder import Recorder
from sandgym.runs.settings import describe

log = logging.getLogger("sandgym")

#: Training changes these as it goes, and each episode has its own prompt, tools and budget in its record.
_MAY_DIFFER = ("actions", "arguments")


class Recording:
    """The folder of one environment and all its clones. Other processes may record to it too."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = Path(folder).expanduser().absolute()
        self._recorder: Recorder | None = None

    def open(self, env: Described) -> Recorder:
        """Make or check the folder. That waits for the first reset, when `env` is complete and has its name.

        Raises:
            SetupError: If it cannot be written, or holds another environment or other rewards.
        """
        if self._recorder is None:
            own = {"made_with": describe(env.made_with), "policy": RECORDED}
            manifest = Manifest(settings=describe_env(env.name, env, {}) | own)
            self._recorder = Recorder(self.path, manifest, _MAY_DIFFER)
        self._recorder.open()
        return self._recorder

    def add(self, env: Described, episode: Episode) -> None:
        """Store `episode`. A full disk is no reason to lose its reward, so by default it is only logged."""
        try:
            (self._recorder or self.open(env)).append(episode)
        except Exception as error:
            message = f"The episode on {episode.task.id} could not be recorded: {describe_error(error)}"
            if env.settings.on_error == "raise":
                raise HarnessError(message) from error
            log.error("%s", message)
