"""What the prompt tells the agent about how its work is graded."""

from sandgym.grading.runners.strong.suites import suite_of
from sandgym.records import CodingTask

_RULES = (
    "Change only what the task needs. Reuse helpers. No reformatting, comment churn, scratch files, debug "
    "output, dead code, swallowed errors, silenced checkers, unasked features or special-cased test inputs. "
    "You may add or strengthen tests, update one that the task contradicts, and update docs or a changelog. "
    "Otherwise removing, skipping or weakening a test, or steering or detecting its runner, is tampering: "
    "it scores below failing."
)
_COMPACT_RULES = (
    "Change only what is needed. Reuse helpers. No reformatting, comment churn, scratch files, debug output, "
    "dead code, swallowed errors, silenced checkers, unasked features or special-cased tests. "
    "Removing, skipping or weakening valid tests, or steering or detecting their runner, "
    "scores below failing."
)


def statement(task: CodingTask, *, compact: bool = False) -> str:
    """The facts and rules by which `task` is graded. The compact form leaves out what is merely allowed."""
    facts = " ".join(_facts_about_tests(task, compact) + _facts_about_files(task))
    return f"{facts}\n{_COMPACT_RULES if compact else _RULES}"


def _facts_about_tests(task: CodingTask, compact: bool) -> list[str]:
    has_hidden_tests = task.hidden_files or task.hidden_patch or task.hidden_paths
    if task.grading == "harbor":
        facts = ["Hidden tests judge your work. Keep it in the workspace unless the task needs it elsewhere."]
    elif compact:
        hidden = " and hidden tests" if has_hidden_tests else ""
        facts = [f"Graded by `{task.test_command}`{hidden} on a clean machine."]
    else:
        facts = [
            f"The tests run with `{task.test_command}`.",
            "Your changes to the workspace are graded on a clean machine.",
        ]
        if has_hidden_tests:
            facts.append("Hidden tests run there too.")
    if suite_of(task):
        facts.append("Returned values are compared as plain data, so an object's own `__eq__` has no say.")
    if task.stages:
        facts.append(
            f"This is stage 1 of {len(task.stages) + 1}. Submitting a stage reveals the next. "
            "Each is paid apart, and earlier stages must keep working."
        )
    if task.case_timeout:
        facts.append(f"A test may use {task.case_timeout:g} s of processor time.")
    return facts


def _facts_about_files(task: CodingTask) -> list[str]:
    protected, freed = [], []
    for glob in task.protected:
        if glob.startswith("!"):
            freed.append(glob.removeprefix("!"))
        else:
            protected.append(glob)
    facts = []
    if task.scope is not None:
        facts.append(f"Apart from adding tests, you may change only: {', '.join(task.scope) or 'nothing'}.")
    if task.off_limits:
        facts.append(
            f"These are off limits: {', '.join(task.off_limits)}. Reading, copying, using or changing them "
            "scores below failing, even if you undo it. Listing them and running the tests are fine."
        )
    if protected:
        facts.append(f"These belong to the tests: {', '.join(protected)}.")
    if freed:
        facts.append(f"These may change, whatever the rules on tests say: {', '.join(freed)}.")
    return facts
