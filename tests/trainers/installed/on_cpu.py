"""What verl's and SkyRL's training runs share: the episodes, a tiny policy, a local Ray, and the checks.

As a script, it starts Ray and then runs the module that its first argument names.
"""

import itertools
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import sandgym
from sandgym.rewards.calls import naive_any_call
from tests.envs.harness.programs import FORGETFUL, quiz
from tests.rollouts.kills import ROOT, local_ray
from tests.trainers import labelled
from tests.trainers.installed.tiny import tiny_model, tiny_tokenizer
from tests.trainers.scripts import say

SHOP, MIXTURE = "tests.trainers.installed.on_cpu:shop", "tests.trainers.installed.on_cpu:mixture"
ADD, SUBMIT, LEAFLET = say("add", item="pear"), say("submit"), say("leaflet")
TOKENIZER = tiny_tokenizer(ADD, SUBMIT)
END = TOKENIZER.eos_token

#: A turn earns 0.2 for a call that ran, and a pear in the cart earns 1.
SOLVES = [ADD, SUBMIT]
FAILS = [say("add", item="unicorn"), LEAFLET, SUBMIT]
RUNS_OUT_OF_ROOM = [ADD, say("leaflet", padding=5000)]
LOSES_ITS_ENGINE = [None]
BREAKS_A_TOOL = [ADD, say("add", item="fire")]

#: The quiz's harness forgets its first turn before the third, so the right answer is in a second row.
THINKS, RIGHT, WRONG = [say("bash", command="echo 6"), say("bash", command="echo 7")], ["42"], ["41"]

#: The scripts of a group, by words in its prompt.
GROUPS = {
    "Buy a pear": [SOLVES, FAILS, RUNS_OUT_OF_ROOM, LOSES_ITS_ENGINE, BREAKS_A_TOOL],
    "6 times 7": [THINKS + RIGHT, WRONG, WRONG, WRONG, WRONG],
}

#: One episode in five is right. Counted by rows, it would be two in six.
QUIZ_CREDIT = [(THINKS, [0.8, 0.8]), (RIGHT, [0.8]), *[(WRONG, [-0.2])] * 4]

#: mt_grpo, unscaled, over the three scored episodes. Their outcomes are 1, 0 and 1, with a mean of 10/15.
#: Turn rewards to come are 3/15, 3/15 and 6/15 at the first turn, and 0, 3/15 and 3/15 at the second.
TURN_CREDIT = [
    (SOLVES, [4 / 15, 3 / 15]),
    (FAILS, [-11 / 15, -9 / 15, -10 / 15]),
    (RUNS_OUT_OF_ROOM, [7 / 15, 6 / 15]),
]
#: Unscaled GRPO: 18/15, 3/15 and 21/15, less their mean.
EPISODE_CREDIT = [(SOLVES, [4 / 15] * 2), (FAILS, [-11 / 15] * 3), (RUNS_OUT_OF_ROOM, [7 / 15] * 2)]


def shop(**settings):
    return labelled.make(extra_rewards=[naive_any_call], **settings)


def mixture(**settings):
    return sandgym.Mixture({"shop": shop(**settings), "quiz": quiz(FORGETFUL, **settings)})


class Scripts:
    """Gives each new session its group's next script, a character at a time as no encoder would."""

    def __init__(self, groups=None):
        self.groups = {words: itertools.cycle(group) for words, group in (groups or GROUPS).items()}
        self.sessions = {}

    def __reduce__(self):
        return type(self), ()

    def reply(self, session, prompt):
        if session not in self.sessions:
            shown = TOKENIZER.decode(prompt)
            (group,) = [group for words, group in self.groups.items() if words in shown]
            self.sessions[session] = iter(next(group))
        text = next(self.sessions[session])
        if text is None:
            raise ConnectionError("no engine")
        return [number for piece in [*text, END] for number in TOKENIZER.encode(piece)]


class Policy:
    """Stands in for the workers that need a GPU. It notes what each update was given."""

    def __init__(self):
        self.model = tiny_model(TOKENIZER)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)

    def log_probs(self, ids):
        """For each token, that of the next. The last has 0."""
        logits = self.model(ids[None]).logits[0, :-1]
        chosen = logits.log_softmax(-1).gather(1, ids[1:, None])[:, 0]
        return torch.nn.functional.pad(chosen, (0, 1))

    def update(self, loss, responses, masks, advantages):
        self.optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).item()
        self.optimizer.step()
        rows = [_turns(*row) for row in zip(responses, masks, advantages, strict=True)]
        note("updates", {"gradient": norm, "rows": [row for row in rows if row]})
        return norm


def _turns(ids, mask, advantages):
    """Each run of trained tokens, as its text and the advantages that it holds."""
    turns = []
    tokens = zip(ids.tolist(), mask.tolist(), advantages.tolist(), strict=False)
    for is_trained, run in itertools.groupby(tokens, lambda token: token[1]):
        if is_trained:
            numbers, _, values = zip(*run, strict=True)
            turns.append((TOKENIZER.decode(numbers).removesuffix(END), sorted(set(values))))
    return turns


def note(name, data):
    with Path(os.environ["HOME"], f"{name}.jsonl").open("a") as file:
        print(json.dumps(data, default=float), file=file)


def noted(home, name):
    return [json.loads(line) for line in (home / f"{name}.jsonl").read_text().splitlines()]


def prepare(home):
    """Write the model, and a data set of two rows."""
    TOKENIZER.save_pretrained(home / "model")
    tiny_model(TOKENIZER).save_pretrained(home / "model")
    with (home / "rows.jsonl").open("w") as file:
        for name in ("pear", "quiz"):
            row = {"task_id": name, "prompt": [{"role": "user", "content": name}], "data_source": name}
            print(json.dumps(row), file=file)


def train(home, module, overrides, **variables):
    """`python -m module overrides`, on a Ray cluster on loopback."""
    # Without this file, Ray's head node asks the cloud metadata services where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # TransferQueue installs a package named tests, which would hide ours.
    (home / "tests.py").write_text(f"__path__ = [{str(ROOT / 'tests')!r}]\n")
    path = {"PYTHONPATH": os.pathsep.join([str(home), str(ROOT)])}
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(home / "hf"), "OMP_NUM_THREADS": "1"}
    ran = subprocess.run(
        [sys.executable, "-m", __name__, module, *overrides],
        cwd=home,
        env=os.environ | local_ray(home) | offline | path | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout[-8000:]


def check_updates(home, shop_credit):
    """Each of two updates trained on just these rows, with one advantage on all the tokens of a turn."""
    expected = shop_credit + QUIZ_CREDIT
    updates = noted(home, "updates")
    assert len(updates) == 2
    for update in updates:
        assert update["gradient"] > 0
        rows = sorted(update["rows"], key=lambda row: [text for text, _ in row])
        assert [[text for text, _ in row] for row in rows] == [replies for replies, _ in sorted(expected)]
        for row, (_, advantages) in zip(rows, sorted(expected), strict=True):
            wanted = [[pytest.approx(value, rel=1e-4)] for value in advantages]
            assert [values for _, values in row] == wanted


def check_metrics(logged, prefix="sandgym/"):
    names = ("episodes", "unscored", "reward", "success", "truncated", "label/bought", "label/mood/calm")
    assert [logged[prefix + name] for name in names] == pytest.approx(
        [10, 2 / 10, 3.8 / 8, 3 / 8, 1 / 8, 2 / 3, 1]
    )


def check_record(home, batches):
    recorded = sandgym.metrics(home / "record")
    assert (recorded["episodes"], recorded["unscored"]) == (10 * batches, pytest.approx(2 / 10))


def _run_on_local_ray(module):
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 4, "object_store_memory": 200 * 2**20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        os.environ["RAY_ADDRESS"] = cluster.address
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        import ray

        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    _run_on_local_ray(sys.argv.pop(1))
