import asyncio

import pytest

from sandgym.serving import episodes
from sandgym.serving.episodes import FullError, Host, RefusedError
from tests.envs import shop
from tests.envs.shop import SUBMIT, call
from tests.serving.servers import make, until


def test_an_idle_episode_is_graded_and_frees_its_place_but_a_slow_turn_is_not_idle(tmp_path):
    async def play():
        host = Host(make(), recorded.append, task_id="pear", max_episodes=1, idle_timeout=0.05)
        served = host.start()
        actions = [call("wait_for", path=str(tmp_path / "go")), call("add", item="pear")]
        steps = asyncio.gather(*map(served.step, actions))
        await asyncio.sleep(0.2)
        with pytest.raises(FullError):
            host.start()
        (tmp_path / "go").touch()
        await steps
        await asyncio.to_thread(until, lambda: not host.in_play)
        with pytest.raises(RefusedError, match=r"over \(idle\)"):
            await served.step(SUBMIT)
        host.start()
        await asyncio.to_thread(until, lambda: not host.in_play)

    recorded = []
    asyncio.run(play())
    assert [(each.reward, each.truncated, len(each.turns)) for each in recorded] == [(1, "idle", 2)]


def test_an_episode_ended_from_every_side_at_once_is_recorded_once():
    async def play():
        host = Host(shop.make(), recorded.append)
        served = host.start()
        await served.step(call("leaflet"))
        endings = (served.step(SUBMIT), served.leave("idle"), served.finish(), host.stop(60))
        await asyncio.gather(*endings, return_exceptions=True)

    recorded = []
    asyncio.run(play())
    assert len(recorded) == 1


def test_an_episode_that_cannot_be_written_says_so_and_frees_its_place():
    def full_disk(episode):
        raise OSError("No space left on device")

    async def play():
        host = Host(shop.make(), full_disk)
        with pytest.raises(RefusedError, match="could not be recorded"):
            await host.start().step(SUBMIT)
        assert not host.in_play

    asyncio.run(play())


def test_an_environment_that_raises_its_faults_still_records_them():
    async def play():
        return await Host(shop.make(on_error="raise"), recorded.append).start().step(call("add", item="fire"))

    recorded = []
    assert asyncio.run(play())[4]["unscored"] == recorded[0].unscored


def test_a_recorded_name_stays_taken_after_its_episode_is_forgotten(monkeypatch):
    async def play():
        host = Host(shop.make(), lambda episode: None)
        for name in "ab":
            await host.start(name).step(SUBMIT)
        assert host.find("a") is None
        with pytest.raises(RefusedError, match="has been used"):
            host.start("a")

    monkeypatch.setattr(episodes, "MAX_ENDED", 1)
    asyncio.run(play())
