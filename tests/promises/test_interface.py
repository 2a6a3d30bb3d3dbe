"""A program written against sandgym 0.1.0 keeps working. Names may be added. Never rewrite the record."""

import contextlib
import json
from pathlib import Path

import gymnasium
import pytest

import sandgym
from tests.promises import commands, signatures

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/release-0.1.0/interface.json").read_text())
NEED_A_SANDBOX = ("tasks check", "tasks generate", "doctor", "image", "demo")

# The one default that was corrected. "native" wrote calls that contradict the prompt of any other parser,
# and did not replay. tests/analysis/test_warm_up.py holds where an export is still native.
EXPORT = RELEASED["names"]["sandgym.export"]
EXPORT[""] = EXPORT[""].replace("tool_format='native'", "tool_format=None")
RELEASED["commands"]["export"]["--tool-format"].remove("default: native")


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_name_takes_every_call_that_it_took(name):
    today = signatures.describe(name)
    problems = []
    for member, old in RELEASED["names"][name].items():
        problems += [f"{name}{member}: {why}" for why in signatures.breaks(old, today.get(name + member))]
    assert problems == []


def test_classes_keep_their_bases():
    for name, bases in RELEASED["bases"].items():
        assert all(issubclass(getattr(sandgym, name), getattr(sandgym, base)) for base in bases), name


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("Task", {"id": "t", "prompt": "p"}),
        ("SearchTask", {"id": "t", "question": "q", "answers": ["a"], "evidence": ["e"]}),
        (
            "CodingTask",
            {"id": "t", "prompt": "p", "files": {"f": ""}, "hidden_files": {"h": ""}}
            | {"solution": {"s": ""}, "scope": ["*"]},
        ),
    ],
)
def test_a_tasks_leading_fields_may_be_given_by_position(kind, given):
    assert getattr(sandgym, kind)(*given.values()) == getattr(sandgym, kind)(**given)


def own_env(**settings):
    return sandgym.Env([sandgym.Task("t", "Say nothing.")], [], lambda episode: True, **settings)


@pytest.mark.parametrize("make", [own_env, sandgym.Coding, sandgym.WikiSearch])
@pytest.mark.parametrize("given", [RELEASED["settings"], dict.fromkeys(RELEASED["settings"])])
def test_an_environment_takes_every_setting_and_none_for_its_default(make, given):
    with make(**given) as env, make() as usual:
        assert [reward.name for reward in env.rewards] == [reward.name for reward in usual.rewards]


def test_the_defaults_open_an_episode_as_they_did():
    with own_env(**RELEASED["settings"]) as env, own_env() as usual:
        assert env.reset(seed=0) == usual.reset(seed=0)


@pytest.mark.parametrize("env_id", RELEASED["gymnasium"]["ids"])
def test_gymnasium_makes_an_id_alone_and_as_a_vector(env_id):
    with gymnasium.make(env_id, **RELEASED["settings"]) as env:
        assert isinstance(env.unwrapped, sandgym.Env)
    with contextlib.closing(gymnasium.make_vec(env_id, 2, **RELEASED["settings"])) as vector:
        assert isinstance(vector, sandgym.VectorEnv)


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_takes_every_line_that_it_took(name):
    assert commands.usage_breaks(RELEASED["commands"][name], commands.usage(name)) == []


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    commands.lay_inputs(folder)
    return folder


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=[pytest.mark.sandbox] * line.startswith(NEED_A_SANDBOX))
        for line in RELEASED["json"]
    ],
)
def test_a_commands_json_keeps_its_keys(line, inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    assert set(RELEASED["json"][line]) - set(commands.json_keys(line)) == set()


@pytest.mark.parametrize("protocol", RELEASED["routes"])
def test_a_server_answers_on_its_routes(protocol, tmp_path):
    with commands.serving(protocol, tmp_path) as printed:
        for route, expected in RELEASED["routes"][protocol].items():
            answer = printed if route == "--json" else commands.answer_to(route, printed["url"])
            assert set(expected) - set(answer) == set(), route
        assert commands.answer_to("GET /no-such-route", printed["url"]) == set()
