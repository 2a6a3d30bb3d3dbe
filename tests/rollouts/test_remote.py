"""`ray=` on an environment. The checks that need a cluster are in on_two_nodes.py."""

import os
import subprocess
import sys

import pytest

import sandgym
from sandgym.envs.remote.nodes import Address
from tests.envs import shop
from tests.rollouts.kills import ROOT, local_ray


def on_two_nodes(home, *checks):
    line = [sys.executable, "-m", "tests.rollouts.on_two_nodes", str(home), *checks]
    variables = os.environ | local_ray(home)
    ran = subprocess.run(line, cwd=ROOT, env=variables, capture_output=True, text=True, check=False)
    print(ran.stdout)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.sandbox
def test_a_training_loop_survives_the_loss_of_a_node(tmp_path):
    on_two_nodes(tmp_path, "a_training_loop_survives_the_loss_of_a_node")


@pytest.mark.slow
@pytest.mark.sandbox
def test_a_remote_episode_is_as_a_local_one(tmp_path):
    on_two_nodes(
        tmp_path,
        "steps_equal_local_ones",
        "records_equal_local_ones",
        "a_step_carries_only_what_is_new",
        "the_guides_example_prints_what_it_shows",
    )


@pytest.mark.slow
@pytest.mark.sandbox
def test_faults_on_a_node(tmp_path):
    on_two_nodes(
        tmp_path,
        "errors_name_their_cause",
        "nothing_outlives_its_owner",
        "a_frozen_worker_is_replaced_by_its_like",
        "a_charge_outlasts_a_node_that_is_lost_in_mid_step",
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("auto", ("auto", "CPU")),
        ("head:6379/sandboxes", ("head:6379", "sandboxes")),
        ("ray://head:10001", ("ray://head:10001", "CPU")),
        ("ray://head:10001/pool/a", ("ray://head:10001", "pool/a")),
    ],
)
def test_an_address_may_name_a_resource(text, expected):
    assert Address.read(text) == expected


@pytest.mark.parametrize("address", ["local", "local/CPU"])
def test_an_environment_starts_no_cluster(address):
    with pytest.raises(sandgym.SetupError, match="starts none"):
        shop.make(ray=address)
