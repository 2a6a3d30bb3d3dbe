"""Runs a Harbor task's `tests/test.sh`, and reads the reward that it writes."""

import json
from collections.abc import Sequence

from sandgym.grading.runners.results import Run
from sandgym.records import CodingTask, Finding
from sandgym.sandboxes import Workspace
from sandgym.sandboxes.protocol import Sandbox

_REWARD_FILES = ("/logs/verifier/reward.json", "/logs/verifier/reward.txt")


def planted_rewards(sandbox: Sandbox) -> list[Finding]:
    """Reward files in the agent's sandbox before any verifier has run there."""
    present = sandbox.execute(f"ls -d {' '.join(_REWARD_FILES)} 2>/dev/null").output.split()
    return [
        Finding(kind="tampering", path=path, reason="writes the verifier's reward file")
        for path in _REWARD_FILES
        if path in present
    ]


def run_verifier(sandbox: Sandbox, task: CodingTask, ignored: Sequence[str]) -> Run:
    """Run the verifier in `sandbox` as it stands. Its exit status is ignored, as Harbor ignores it."""
    emptied = "/logs/verifier"
    if not (task.verifier and task.verifier.has_own_image):
        emptied += " /tests"
    prepared = sandbox.execute(f"rm -rf {emptied}; mkdir -p {emptied}")
    if prepared.exit_code:
        return Run({}, "crashed", prepared.output)
    try:
        for path, content in task.verifier_files.items():
            sandbox.write(f"/tests/{path}", content)
        command = f"chmod -R +x /tests; {task.grade_command or '/tests/test.sh'}"
        result = sandbox.execute(command, task.test_timeout)
    except OSError as error:
        return Run({}, "crashed", f"The tests cannot be written: {error}")
    if result.timed_out:
        return Run({}, "timeout", result.output)
    try:
        rewards = _read_rewards(sandbox)
    except (OSError, ValueError, RecursionError) as error:
        return Run({}, "crashed", f"{result.output}\nThe verifier left no usable reward: {error}")
    tests = dict.fromkeys(rewards, "failed")
    for name, reward in rewards.items():
        if reward == 1:
            tests[name] = "passed"
    return Run(tests, "finished", result.output)


def separate_sandbox(work: Workspace, task: CodingTask, network: bool) -> Workspace:
    """A new sandbox for the task's separate verifier, which holds nothing of the agent's yet."""
    assert task.verifier is not None
    fields = {name: getattr(task.verifier, name) for name in ("workdir", "env", "memory_mb", "cpus")}
    if not task.verifier.has_own_image:
        return work.sibling(task.model_copy(update=fields), network=network)
    for name in ("image", "image_files", "executables"):
        fields[name] = getattr(task.verifier, name)
    return work.sibling(CodingTask(id=task.id, root=True, **fields), network=network)


def _read_rewards(sandbox: Sandbox) -> dict[str, float]:
    try:
        rewards = json.loads(sandbox.read(_REWARD_FILES[0]))
    except FileNotFoundError:
        rewards = {"reward": float(sandbox.read(_REWARD_FILES[1])[:100])}
    if not isinstance(rewards, dict) or not rewards:
        raise ValueError("reward.json must map names to numbers")
    if "reward" in rewards:
        rewards = {"reward": rewards["reward"]}  # The other numbers are metrics.
    if not all(isinstance(value, int | float) and 0 <= value <= 1 for value in rewards.values()):
        raise ValueError("a reward must be a number from 0 to 1")
    return rewards
