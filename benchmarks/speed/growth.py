"""Whether ten times the work costs more than ten times the time or the memory."""

import tracemalloc
from collections.abc import Callable, Iterator

import sandgym
from benchmarks.speed import work
from benchmarks.speed.peers import Stage
from benchmarks.speed.rows import SUBMIT, Row, make
from benchmarks.speed.work import expect, seconds


def growth(on: Stage) -> Iterator[Row]:
    def episode(tasks: list[sandgym.CodingTask], commands: list[str]) -> Callable[[], None]:
        def play() -> None:
            with make(on, *tasks) as env:
                env.reset()
                for command in [*commands, work.COMMANDS[5]]:
                    env.step(command)
                expect("1.0", str(env.step(SUBMIT)[1]))

        return play

    small = work.task()
    kinds = {
        "turns (200 to 2,000)": lambda n: episode([small], ["echo hi"] * 200 * n),
        "files (1,000 to 10,000)": lambda n: episode([work.task(1000 * n)], []),
        "tasks (1,000 to 10,000)": lambda n: episode(
            [small.model_copy(update={"id": str(number)}) for number in range(1000 * n)], []
        ),
        "output (10 to 100 MB)": lambda n: episode([small], [f"yes | head -c {10 * n}M"]),
    }
    for kind, prepare in kinds.items():
        (usual_time, usual_memory), (time, memory) = _cost(prepare(1)), _cost(prepare(10))
        yield f"Ten times the {kind}: time", "times", {"sandgym": time / usual_time}
        yield f"Ten times the {kind}: peak memory of the host", "times", {"sandgym": memory / usual_memory}


def _cost(play: Callable[[], None]) -> tuple[float, int]:
    play()
    time = seconds(play)
    tracemalloc.start()
    play()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return time, peak
