"""Episodes made by hand, for tests that need no environment."""

from sandgym.records import Action, Episode, Task, Turn
from sandgym.runs.reader import Manifest, Run
from sandgym.runs.writer import RunWriter

MANIFEST = Manifest(settings={"samples": 1, "policy": {"model": "m"}})


def write(folder, episodes, **options):
    with RunWriter(folder, MANIFEST, **options) as writer:
        for each in episodes:
            writer.append(each)
    return Run(folder)


def episode(task="t", seed=0, success=True, **fields):
    task = Task(id=task) if isinstance(task, str) else task
    made = {"turns": [Turn(action=Action("done"))], "success": success, "reward": float(success)}
    return Episode(task=task, seed=seed, **made | fields)


def unscored(task="t", seed=0, cause="engine gone"):
    return Episode(task=Task(id=task), seed=seed, unscored=cause)
