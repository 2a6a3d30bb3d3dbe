"""Whether a run's time and memory stay flat: the example shop, with a 100 kB task, and no sandbox or model.

python -m benchmarks.long_run [EPISODES]
"""

import resource
import sys
import tempfile
import time

import sandgym
from examples.own_env import TASKS, clerk, make

episodes = int(sys.argv[1]) if sys.argv[1:] else 50_000
tasks = [task.model_copy(update={"metadata": {"ballast": "x" * 100_000}}) for task in TASKS[:10]]
marks = [time.process_time()]


def report(summary, planned):
    if summary.episodes and summary.episodes % (planned // 5) == 0:
        marks.append(time.process_time())
        each = (marks[-1] - marks[-2]) / (planned // 5) * 1000
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{summary.episodes:>8,} episodes  {each:.2f} CPU ms each  {peak:.0f} MB peak", flush=True)


with tempfile.TemporaryDirectory() as folder:
    run = sandgym.run(make(tasks), clerk, folder, samples=episodes // 10, progress=report)
    size = sum(path.stat().st_size for path in run.path.iterdir())
    started = time.process_time()
    sandgym.run(make(tasks), clerk, folder, samples=episodes // 10)
    print(f"{size / episodes / 1000:.1f} kB each; resuming takes {time.process_time() - started:.1f} CPU s")
