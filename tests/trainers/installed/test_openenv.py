"""OpenEnv's own client plays `sandgym serve`. It runs from .venv-openenv, and these tests from .venv."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.serving.servers import ROOT, serving
from tests.trainers.scripts import CASES, script

CLIENT = [ROOT / ".venv-openenv" / "bin" / "python", Path(__file__).with_name("openenv_client.py")]
TOKEN = "a token for this test"


@pytest.mark.parametrize(("name", "actions", "task_id"), CASES)
def test_each_step_pays_what_env_step_does(name, actions, task_id, tmp_path):
    replies, rewards = script(name, actions, task_id)
    with serving(name, "openenv", tmp_path, "--actions", actions, token=TOKEN) as served:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        job = {"url": served.url, "headers": headers, "task_id": task_id, "replies": replies}
        job["no_answer"] = {"answer": "nobody"} if name == "search" else {}
        seen = json.loads(subprocess.check_output(CLIENT, input=json.dumps(job), text=True))

    recorded = served.episodes()
    assert (len(recorded), len(seen["group"])) == (3, 2)
    for played in seen["group"]:
        (opening, *steps), episode = played["results"], recorded[played["state"]["episode_id"]]
        assert opening["metadata"]["messages"] == episode.prompt
        assert [step["reward"] for step in steps] == rewards
        assert [step["done"] for step in steps] == [False] * (len(steps) - 1) + [True]
        assert [step["observation"]["text"] for step in steps] == [turn.observation for turn in episode.turns]
        assert steps[-1]["metadata"]["success"]
        assert episode.reward == pytest.approx(sum(rewards))
    gave_up = seen["gave_up"]
    assert (gave_up["reward"], gave_up["done"], gave_up["metadata"]["success"]) == (0, True, False)
