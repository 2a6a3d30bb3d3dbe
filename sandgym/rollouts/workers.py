"""Playing many episodes at once on this machine."""

import queue
import threading
from collections.abc import Generator, Iterator

from sandgym.records import Episode
from sandgym.rollouts.player import Job, Player


def play_on_threads(player: Player, concurrency: int, jobs: Iterator[Job]) -> Generator[Episode, None, None]:
    """Each job's episode, as it finishes. Closing the generator abandons those in play."""
    finished: queue.SimpleQueue[Episode | BaseException] = queue.SimpleQueue()
    waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def work() -> None:
        while (job := waiting.get()) and not abandoned.is_set():
            try:
                finished.put(player.play(job, abandoned))
            except BaseException as error:  # Even SystemExit must reach the caller, who would wait for ever.
                finished.put(error)

    # A job is handed out only when an episode has been taken, so finished ones never pile up.
    threads = playing = 0
    try:
        while True:
            while playing < concurrency and (job := next(jobs, None)):
                waiting.put(job)
                playing += 1
                if threads < playing:
                    # A daemon, so that Ctrl-C does not wait for a slow model. Sandboxes end with the process.
                    threading.Thread(target=work, name="sandgym-run", daemon=True).start()
                    threads += 1
            if not playing:
                return
            result = finished.get()
            playing -= 1
            if isinstance(result, BaseException):
                raise result
            yield result
    finally:
        abandoned.set()
        for _ in range(threads):
            waiting.put(None)
