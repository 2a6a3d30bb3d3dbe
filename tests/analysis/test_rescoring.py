import pytest

import sandgym
from examples.own_env import clerk
from sandgym import SetupError
from tests.rollouts.shop import SHOP, brief, quick


def paid(run):
    return [([turn.rewards for turn in each.turns], each.rewards, each.details, each.reward) for each in run]


def played(folder, **settings):
    return sandgym.run(SHOP, clerk, folder, limit=2, concurrency=1, **settings)


def test_a_new_hook_pays_what_it_would_have_paid_live(tmp_path):
    changes = {"extra_rewards": [brief, quick], "reward_weights": {"success": 2}}
    plain = played(tmp_path / "plain")
    before = paid(plain)
    again = sandgym.rescore(plain, tmp_path / "again", **changes)
    assert paid(again) == paid(played(tmp_path / "live", **changes))
    assert again.summary().mean_reward == 2.4
    assert paid(plain) == before


def test_hooks_that_the_folder_lacks_keep_their_values_and_can_be_weighed(tmp_path):
    run = played(tmp_path / "run", extra_rewards=[brief, quick])
    same = sandgym.rescore(run, tmp_path / "same")
    assert paid(same) == paid(run)
    heavier = sandgym.rescore(same, tmp_path / "heavier", reward_weights={"brief": 1})
    assert heavier.summary().mean_rewards == {"brief": -1, "quick": 0.5, "success": 1}


def test_rewards_replace_the_runs_own(tmp_path):
    again = sandgym.rescore(played(tmp_path / "run"), tmp_path / "again", rewards=[quick])
    assert again.summary().mean_rewards == {"quick": 0.5}


def test_an_episode_lost_to_a_hook_is_scored_only_once_that_hook_is_mended(tmp_path):
    broken = sandgym.outcome_reward(name="quick")(lambda episode: 1 / 0)
    run = played(tmp_path / "run", extra_rewards=[broken])
    assert sandgym.rescore(run, tmp_path / "still").summary().unscored == 2
    assert sandgym.rescore(run, tmp_path / "mended", extra_rewards=[quick]).summary().mean_reward == 1.5


def test_rescoring_twice_does_not_double_the_episodes(tmp_path):
    run = played(tmp_path / "run")
    for _ in range(2):
        assert sandgym.rescore(run, tmp_path / "again").summary().episodes == 2


def test_no_played_run_is_overwritten(tmp_path):
    run, other = played(tmp_path / "run"), played(tmp_path / "other")
    for out in (run.path, other.path):
        with pytest.raises(SetupError, match="another folder"):
            sandgym.rescore(run, out)


def test_a_value_that_a_zero_weight_erased_is_not_made_up(tmp_path):
    run = played(tmp_path / "run", extra_rewards=[quick], reward_weights={"quick": 0})
    with pytest.raises(SetupError, match="weight 0"):
        sandgym.rescore(run, tmp_path / "again", reward_weights={"quick": 1})
