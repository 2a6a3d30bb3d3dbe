"""What `record=` adds to an episode that no model slows down, as a Markdown table.

python -m benchmarks.recording [EPISODES]

Episodes with and without a folder take turns, because a shared machine's speed drifts within seconds.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import sandgym
from benchmarks.speed import work


def coding(env: sandgym.Env, seed: int) -> None:
    env.reset(seed=seed)
    for command in [*work.COMMANDS, "submit"]:
        env.step(command)


def oracle(env: sandgym.Env, seed: int) -> None:
    sandgym.play_scripted(env, "oracle", seed=seed)


ROWS = {
    "Coding, 8 commands and grading": ("coding", {"tasks": [work.task()], "actions": "terminal"}, coding),
    "Conduct, `oracle`, in the terminal": ("conduct", {"actions": "terminal"}, oracle),
    "Conduct, `oracle`, with tools": ("conduct", {}, oracle),
    "WikiSearch, `oracle`, with no sandbox": ("search", {}, oracle),
}


def measure(
    name: str, settings: dict, play: Callable[[sandgym.Env, int], None], episodes: int
) -> tuple[float, float, float]:
    """Median milliseconds: of an episode without a folder, of one with it, and of the recording alone."""
    without, recorded, adding = [], [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        sandgym.make_env(name, **settings) as plain,
        sandgym.make_env(name, record=folder, **settings) as recording,
    ):
        add = recording.recording.add
        recording.recording.add = lambda *arguments: adding.append(work.seconds(lambda: add(*arguments)))
        for seed in range(episodes):
            turns = [(plain, without), (recording, recorded)]
            for env, taken in turns if seed % 2 else reversed(turns):
                started = time.perf_counter()
                play(env, seed)
                taken.append(time.perf_counter() - started)
        figures = sandgym.metrics(folder)
        if (figures["episodes"], figures["success"]) != (episodes, 1):
            raise RuntimeError(f"The folder does not hold {episodes} successes: {figures}")
    return tuple(1000 * statistics.median(each) for each in (without, recorded, adding))


if __name__ == "__main__":
    print("| Episode | Without | With `record=` | In the recorder | Share |\n|---|---|---|---|---|")
    for title, row in ROWS.items():
        without, recorded, adding = measure(*row, int(sys.argv[1]) if sys.argv[1:] else 100)
        print(
            f"| {title} | {without:.2f} ms | {recorded:.2f} ms | {adding:.2f} ms | {adding / without:.1%} |"
        )
