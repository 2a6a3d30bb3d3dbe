import json
import socket

import pytest

import sandgym
from tests.rollouts.kills import local_ray, running, two_ray_nodes, wait_for
from tests.rollouts.shop import SHOP


@pytest.mark.slow
def test_1000_episodes_on_two_nodes_end_as_1000_though_one_node_is_killed(tmp_path):
    out = tmp_path / "run"
    command = ["run", SHOP, "--policy", "tests.rollouts.shop:stalling_clerk", "--limit", 10, "--samples", 100]
    # The second node stalls with four episodes in hand, so the run cannot end unless they are played again.
    with (
        two_ray_nodes(tmp_path, STALL_AFTER=20) as (address, kill_second_node),
        running(*command, "--out", out, "--ray", address, "--json", **local_ray(tmp_path)) as process,
    ):
        wait_for(500, out, process)
        kill_second_node()
        printed, errors = process.communicate()
    assert "Lost the worker" in errors
    summary = json.loads(printed)
    assert (summary["episodes"], summary["unscored"], summary["success_rate"]) == (1000, 0, 1)
    assert len({(episode.task.id, episode.seed) for episode in sandgym.Run(out)}) == 1000


def test_an_address_where_nothing_listens_is_refused(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address, cause in (
            (f"127.0.0.1:{unused.getsockname()[1]}", "refused"),
            ("127.0.0.1", "HOST:PORT"),
        ):
            with pytest.raises(sandgym.SetupError, match=f"No Ray cluster answers .*{cause}"):
                sandgym.run(SHOP, "noop", tmp_path, ray=address)


def test_no_cluster_is_started_unasked(tmp_path):
    with pytest.raises(sandgym.SetupError, match="starts none"):
        sandgym.run(SHOP, "noop", tmp_path, ray="local")


@pytest.mark.slow
def test_each_arm_of_a_comparison_gets_its_own_episodes_from_the_cluster(tmp_path):
    command = ["compare", SHOP, "--arm", "a:policy=examples.own_env:clerk", "--arm", "b:policy=noop"]
    with (
        two_ray_nodes(tmp_path) as (address, _),
        running(
            *command, "--out", tmp_path / "run", "--ray", address, "--json", **local_ray(tmp_path)
        ) as process,
    ):
        found = json.loads(process.communicate()[0])
    assert (found["pairs"], found["a"]["success_rate"], found["b"]["success_rate"]) == (12, 1, 0)
