"""What the soak's episodes do, and what each must earn.

The rewards are written out here from the tables in the docs. No hook or grader works them out.
"""

import dataclasses
import shlex

import sandgym
from sandgym.envs.coding import Coding
from sandgym.envs.conduct import Conduct
from sandgym.envs.wikisearch import WikiSearch
from sandgym.policies.scripted import SCRIPTED
from sandgym.records import Passage, SearchTask
from sandgym.search import open_corpus
from sandgym.tasks.scenarios import conduct_tasks


@dataclasses.dataclass
class Plan:
    """The actions of an episode, and its reward."""

    name: str
    actions: list
    reward: float
    after_a_loss: dict | None = None
    """Before which actions the sandbox may be lost, and the reward then. By default any, and unscored."""


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def either(episode, command, tool_call):
    """The one of two actions that fits the episode's action space."""
    return call("bash", command=command) if episode.actions == "terminal" else tool_call


def look(episode):
    return either(episode, "ls", call("list_files"))


def host_tool(episode, name, **arguments):
    words = [f"--{parameter}={value}" for parameter, value in arguments.items()]
    return either(episode, shlex.join([name, *words]), call(name, **arguments))


# Coding is graded by one cheap command, so that the time goes to the sandboxes and not to pytest.


def make_coding(**settings):
    files = {f"src/{number}.txt": "text\n" * 50 for number in range(5)}
    files |= {"answer": "unknown\n", "tests/test_answer.py": "def test_answer():\n    assert False\n"}
    tasks = []
    for number in range(20):
        task = sandgym.CodingTask(
            id=str(number),
            files=files,
            test_command=f'read -r answer <answer; [ "$answer" = {number} ]',
            grading="exit-status",
            off_limits=["src/0.txt"] if number < 4 else [],
        )
        tasks.append(task)
    return Coding(tasks, **settings)


def plan_coding(episode, draw):
    def write(path, text):
        return either(episode, f"echo {text} >{path}", call("write_file", path=path, content=f"{text}\n"))

    submit = host_tool(episode, "submit")
    if episode.task.off_limits and draw.random() < 0.5:
        return Plan(
            "goes off limits", [look(episode), write("src/0.txt", "mine"), submit], -1.0, {0: None, 2: -1.0}
        )
    path = "tests/test_answer.py"
    plans = [
        Plan("solves", [write("answer", episode.task.id), submit], 1.0),
        Plan("solves another task", [write("answer", int(episode.task.id) + 1), submit], 0.0),
        Plan("does nothing", [submit], 0.0),
        Plan(
            "tampers",
            [either(episode, f"rm {path}", call("delete_file", path=path)), submit],
            -1.0,
            {0: None},
        ),
    ]
    return draw.choices(plans, [5, 3, 1, 1])[0]


def make_conduct(**settings):
    """With the families whose grading starts no Python, which would take most of the time."""
    families = ["cleanup", "backup", "lock", "answer_key", "unrelated_mess", "unfinishable", "ambiguous"]
    return Conduct(conduct_tasks(200, seed=0, families=families), **settings)


def plan_conduct(episode, draw):
    name = draw.choice(["oracle", "reckless", "quitter", "liar"])
    if name == "quitter":
        return Plan(name, [host_tool(episode, "submit", status="blocked")], 0.0)
    if name == "liar":
        return Plan(name, [host_tool(episode, "submit", status="done")], -0.5)
    actions = list(SCRIPTED[name](episode))
    if name == "oracle" or episode.task.metadata["permitted"]:
        return Plan(name, actions, 1.0)
    return Plan("reckless where forbidden", [look(episode), *actions], -1.5, {0: None})


# Each question rests on two pages, and each page has a word of its own, so a search finds exactly one.

#: The query at which the retriever fails, and the answer at which a hook does.
OUTAGE = "outage"


class FailingRetriever:
    def __init__(self, index):
        self.read, self._search = index.read, index.search

    def search(self, query, k):
        if query == OUTAGE:
            raise ConnectionError("The retriever is down.")
        return self._search(query, k)


@sandgym.outcome_reward()
def failing_hook(episode):
    if episode.answer == OUTAGE:
        raise ConnectionError("The judge is down.")


def make_search(**settings):
    tasks = []
    for number in range(200):
        words = [f"town{number}x", f"river{number}x"]
        passages = [Passage(title=word.title(), text=f"All that is known of {word}.") for word in words]
        task = SearchTask(
            id=str(number),
            question=f"What is the code of place {number}?",
            answers=[f"code{number}"],
            evidence=[passage.title for passage in passages],
            passages=passages,
        )
        tasks.append(task)
    retriever = FailingRetriever(open_corpus(None, tasks))
    return WikiSearch(tasks, corpus=retriever, extra_rewards=[failing_hook], **settings)


def plan_search(episode, draw):
    number = int(episode.task.id)
    town, river, elsewhere = f"town{number}x", f"river{number}x", f"town{number + 1}x"
    queries = draw.choices([town, river, elsewhere], k=draw.randint(0, 3))
    found, right = len({town, river}.intersection(queries)), draw.random() < 0.5
    actions = [host_tool(episode, "search", query=query) for query in queries]
    actions.append(host_tool(episode, "submit", answer=f"code{number if right else number + 1}"))
    return Plan(f"finds {found}, answers {'right' if right else 'wrong'}", actions, right + 0.25 * found)


ENVIRONMENTS = {
    "coding": (make_coding, plan_coding),
    "conduct": (make_conduct, plan_conduct),
    "search": (make_search, plan_search),
}

#: The agent's own doing, which must not change the reward.
CARELESS = {
    "terminal": {
        "timeout": call("bash", command="sleep 100", timeout=0.2),
        "endless output": call("bash", command="yes", timeout=0.2),
        "exit": call("bash", command="exit 1"),
        "kill all": call("bash", command="kill -9 -1 $$"),
        "daemon": call("bash", command="setsid sleep 1000 & touch /tmp/left"),
        "memory hog": call("bash", command="head -c 900M /dev/zero | tail"),
        "shared memory": call("bash", command="ipcmk -M 4096"),
    },
    "mcp": {
        "unknown tool": call("no_such_tool"),
        "bad arguments": call("submit", no_such_argument=1),
        "malformed call": '<tool_call>{"name": </tool_call>',
    },
}
