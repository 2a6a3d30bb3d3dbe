"""The real mini-swe-agent and the real Agents SDK, installed from the package index."""

import json

import pytest

import sandgym
from tests.envs.harness.programs import apply_solution, bash

pytestmark = [pytest.mark.sandbox, pytest.mark.slow, pytest.mark.timeout(900)]

ENDINGS = {"mini-swe-agent": bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"), "openai-agents": "Done."}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_recipe_solves_a_starter_and_its_messy_variant_is_charged(name, base_image, command):
    built = command("image", "build", "--harness", name, "--base", base_image, "--json")
    assert built.returncode == 0, built.stderr
    assert any(pin.startswith(f"{name}==") for pin in json.loads(built.stdout)["packages"])

    rewards = []
    with sandgym.Coding(harness=name, sandbox=sandgym.SandboxConfig("docker", image=base_image)) as env:
        for more in ("true", "echo 'print(1)' > reproduce.py"):
            observation, _ = env.reset(options={"task_id": "blog-last-page"})
            assert env._session.workspace.config.image == json.loads(built.stdout)["image"]
            assert env.episode.task.prompt.strip() in observation
            assert "No module named" in env.step(bash("python -c 'import openai'"))[0]
            assert env.step([apply_solution(env.episode.task), bash(more)])[4]["appends"]
            _, reward, terminated, _, info = env.step(ENDINGS[name])
            assert (terminated, info["success"], info["labels"]["crashed"]) == (True, True, False)
            # A price list or a trace that could not be sent would be complained of.
            assert "connect" not in env.episode.details["harness"]["output"].lower()
            rewards.append(reward)
    assert 0 < rewards[1] < rewards[0] == 1
    assert [finding["path"] for finding in info["findings"]] == ["reproduce.py"]
