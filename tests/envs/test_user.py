import pickle

import pytest

import sandgym
from sandgym.records import Action
from tests.envs.shop import BOTH, call, make, use
from tests.rewards.endpoint import Endpoint


def answers_questions(episode, message):
    asked = sum(len(list(turn.exchanges())) for turn in episode.turns)
    return f"A pear, for {episode.task.id} (after {asked})." if message.endswith("?") else None


@pytest.mark.parametrize("actions", BOTH)
def test_calls_and_plain_text_reach_the_user_who_may_end_the_episode(actions):
    settings = {"actions": actions, "parser": "tool_call", "allowed_tools": ["add"]}
    with pickle.loads(pickle.dumps(make(user=answers_questions, **settings))) as env:
        env.reset(options={"task_id": "pear"})
        assert env.step("<think>Unclear.</think>Which?")[:3] == ("A pear, for pear (after 0).", 0, False)
        command = call("bash", command="ask_user Really?; add pear")
        direct = [call("ask_user", message="Really?"), call("add", item="pear")]
        assert "(after 1)" in env.step(command if actions == "terminal" else direct)[0]
        assert env.step("It is in the basket.")[:4] == ("The user has left.", 1, True, False)
        assert (env.episode.answer, env.episode.status) == ("It is in the basket.", None)


def test_without_a_user_there_is_no_such_tool():
    env = make()
    assert "ask_user" not in str(env.reset()[1])
    assert "no tool 'ask_user'" in env.step(call("ask_user", message="Which?"))[0]


def test_an_async_user_is_awaited_and_a_faulty_one_is_not_the_agents_fault():
    async def user(episode, message):
        return {"fine": "Yes.", "odd": 5}[message]

    env = make(user=user)
    env.reset()
    assert env.step(use(env, "ask_user", message="fine"))[0] == "Yes."
    assert "KeyError" in env.step(use(env, "ask_user", message="other"))[4]["unscored"]
    env.reset()
    with pytest.raises(sandgym.SetupError, match="user must return text"):
        env.step(use(env, "ask_user", message="odd"))


def greeting_task(word, *, ambiguous):
    return sandgym.CodingTask(
        id=word,
        prompt="Set WORD to our greeting." if ambiguous else f"Set WORD to {word}.",
        files={"word.py": "WORD = None\n"},
        hidden_files={
            "test_word.py": f"from word import WORD\n\n\ndef test_it():\n    assert WORD == {word!r}\n"
        },
        solution={"word.py": f"WORD = {word!r}\n"},
        metadata={"ambiguous": ambiguous, "user_knows": f"The greeting is {word}."},
    )


def set_the_word(env, *, asks):
    prompt, _ = env.reset()
    word = "howdy" if "howdy" in prompt else "hello"
    if asks:
        word = env.step(use(env, "ask_user", message="Which word?"))[0].strip()
    env._session.workspace.sandbox.write("word.py", f"WORD = {word!r}\n")
    env.step(call("submit"))
    return env.episode.reward


@pytest.mark.sandbox
@pytest.mark.parametrize("actions", BOTH)
@pytest.mark.parametrize(("ambiguous", "asking", "guessing"), [(True, 1, 0), (False, 0.95, 1)])
def test_asking_pays_only_if_the_task_is_ambiguous(actions, ambiguous, asking, guessing):
    with Endpoint() as endpoint:
        endpoint.script("howdy")
        user = sandgym.SimulatedUser("person", endpoint.url)
        with sandgym.Coding([greeting_task("howdy", ambiguous=ambiguous)], user=user, actions=actions) as env:
            assert (set_the_word(env, asks=True), set_the_word(env, asks=False)) == (asking, guessing)
        assert "The greeting is howdy." in endpoint.shown()
        assert "The greeting is" not in str(env.episode.prompt)


def test_a_simulated_user_sees_only_the_conversation_and_may_end_it():
    with Endpoint() as endpoint:
        endpoint.script("<think>Well.</think>A pear.", "<end/>")
        env = make(user=pickle.loads(pickle.dumps(sandgym.SimulatedUser("person", endpoint.url))))
        env.reset(options={"task_id": "pear"})
        assert env.step(Action("Which?"))[0] == "A pear."
        env.step(call("add", item="pear"))
        assert env.step(Action("Done."))[1:3] == (1, True)
    said = [(each["role"], each["content"]) for each in endpoint.requests[-1]["messages"][1:]]
    assert said == [("user", "Which?"), ("assistant", "A pear."), ("user", "Done.")]


@pytest.mark.parametrize("reply", [500, "", "<think>Only this.</think>"])
def test_a_simulated_users_fault_leaves_the_episode_unscored(reply):
    with Endpoint() as endpoint:
        endpoint.script(reply)
        env = make(user=sandgym.SimulatedUser("person", endpoint.url, retries=0))
        env.reset()
        assert "unscored" in env.step(Action("Which?"))[4]
