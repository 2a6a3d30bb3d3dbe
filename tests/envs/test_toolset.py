import pytest

import sandgym

TASK = sandgym.CodingTask(
    id="one",
    prompt="Make one() return 1.",
    files={"one.py": "def one():\n    return 0\n"},
    hidden_files={"test_one.py": "from one import one\n\n\ndef test_one():\n    assert one() == 1\n"},
    solution={"one.py": "def one():\n    return 1\n"},
)


@pytest.mark.sandbox
def test_bash_and_an_edit_tool_are_offered_together_and_share_the_files():
    both = {"actions": "terminal", "parser": "tool_call", "allowed_tools": ["edit_file", "bash"]}
    with sandgym.Coding([TASK], **both) as env:
        _, info = env.reset()
        schemas = {tool["function"]["name"]: tool["function"] for tool in info["tools"]}
        assert list(schemas) == ["bash", "edit_file", "submit"]
        assert "bash shell" in schemas["bash"]["description"]
        assert "edit_file(" in info["messages"][0]["content"]

        edit = dict(zip(schemas["edit_file"]["parameters"]["required"], ["one.py", "0", "1"], strict=True))
        env.step({"name": "edit_file", "arguments": edit})
        assert "return 1" in env.step({"name": "bash", "arguments": {"command": "cat one.py"}})[0]
        assert "no tool 'read_file'" in env.step({"name": "read_file", "arguments": {"path": "one.py"}})[0]
        assert env.step({"name": "submit", "arguments": {}})[1] == 1
