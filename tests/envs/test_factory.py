import pytest

from sandgym.envs.factory import make_env
from sandgym.records import SetupError


@pytest.mark.parametrize(
    ("source", "message"),
    [("def make(): pass", r"takes \*\*arguments"), ("make = 1", "not a callable"), ("def make(:", "line 1")],
)
def test_a_faulty_factory_is_a_set_up_fault(tmp_path, monkeypatch, source, message):
    (tmp_path / f"{tmp_path.name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SetupError, match=message):
        make_env(f"{tmp_path.name}:make", actions="mcp")


@pytest.mark.parametrize(("typed", "meant"), [("task", "tasks"), ("corpos", "corpus")])
def test_a_mistyped_argument_of_the_environment_itself_is_suggested(typed, meant):
    with pytest.raises(SetupError, match=f"Did you mean '{meant}'"):
        make_env("search", **{typed: "x"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"actions": "terminal", "parser": "fenced"}, "'edit_file', but parser='fenced'"),
        ({"actions": "mcp"}, "'bash', which only actions='terminal'"),
    ],
)
def test_an_allowed_tool_that_the_action_space_cannot_offer_is_refused(settings, message):
    with pytest.raises(SetupError, match=message):
        make_env("coding", allowed_tools=["bash", "edit_file"], **settings)
