"""Measures the search for a task's fix, and what a git workspace costs, on real commits.

    python benchmarks/leak_search.py CLONE... [--commits 20]

Each of a clone's last commits that change source and tests becomes a task. Its sandbox is searched as it is,
with a wheel of the code before the commit (neither may raise an alarm), and with wheels of the code after the
commit and at the clone's head (the first must).
"""

import argparse
import io
import statistics
import subprocess
import tarfile
import time
import zipfile
from collections import Counter
from pathlib import Path

from sandgym.grading.collateral.roles import is_test
from sandgym.records import CodingTask
from sandgym.sandboxes import Workspace
from sandgym.tasks.leaks import find_leaks


def git(clone, *arguments):
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=True).stdout


def files_at(clone, commit):
    with tarfile.open(fileobj=io.BytesIO(git(clone, "archive", commit))) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def commits(clone):
    for commit in git(clone, "rev-list", "--no-merges", "--min-parents=1", "HEAD").decode().split():
        paths = git(clone, "diff-tree", "-r", "--name-only", "--no-commit-id", commit).decode().splitlines()
        code = [path for path in paths if path.endswith(".py")]
        if any(map(is_test, code)) and not all(map(is_test, code)):
            yield commit, code


def wheel(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in files.items():
            if path.endswith(".py") and not is_test(path):
                archive.writestr(path, data)
    return buffer.getvalue()


def search(clone, commit, changed, head, counts):
    """Count what is found for one commit, and give its task and the seconds that the search took."""
    before, after = files_at(clone, f"{commit}^"), files_at(clone, commit)
    solution = {path: after.get(path) for path in changed if not is_test(path)}
    hidden = {path: after[path] for path in changed if is_test(path) and path in after}
    task = CodingTask(id=commit, files=before, solution=solution, hidden_files=hidden, git=True)
    with Workspace(task) as workspace:
        for name, files in (("before", before), ("after", after), ("head", head)):
            workspace.sandbox.write(f"/tmp/{name}.whl", wheel(files))
        started = time.perf_counter()
        leaks = find_leaks(workspace)
        seconds = time.perf_counter() - started
    found = set()
    for leak in leaks:
        planted = leak.place.startswith("/tmp/")
        found.add(leak.place.partition("!")[0] if planted else "nothing planted")
        if not planted or "before.whl" in leak.place:
            print(f"  {commit[:8]}: {leak}")
    if "/tmp/after.whl" not in found:
        print(f"  {commit[:8]}: missed")
    counts.update(["commits", *found])
    return task, seconds


def reset_milliseconds(task):
    """The median time to lay the task down, without git and with it, in turns."""
    times = {False: [], True: []}
    for _ in range(15):
        for has_git, seconds in times.items():
            started = time.perf_counter()
            with Workspace(task.model_copy(update={"git": has_git})) as workspace:
                workspace.sandbox.run("true")
                seconds.append(time.perf_counter() - started)
    return [round(1000 * statistics.median(seconds)) for seconds in times.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--commits", type=int, default=20)
    options = parser.parse_args()
    counts = Counter()
    for clone in options.clones:
        head = files_at(clone, "HEAD")
        chosen = zip(range(options.commits), commits(clone), strict=False)
        tasks, seconds = zip(*(search(clone, *commit, head, counts) for _, commit in chosen), strict=True)
        plain, with_git = reset_milliseconds(tasks[0])
        print(
            f"{clone.name}: {len(head)} files; search {statistics.median(seconds):.2f} s; "
            f"reset {plain} ms, with git {with_git} ms",
            flush=True,
        )
    print(dict(counts))


if __name__ == "__main__":
    main()
