import pytest

from sandgym import Passage, Retrieved, ToolError, ToolResult, tool

BROKEN, MENDED = "a\ud800", "a\ufffd"
PASSAGE = Passage(title=BROKEN, text=BROKEN)


@pytest.mark.parametrize(
    ("value", "passages"),
    [
        (BROKEN, 0),
        (ToolError(BROKEN), 0),
        (Retrieved(BROKEN, [PASSAGE]), 1),
        (ToolResult(name="give", output=BROKEN, evidence=[PASSAGE]), 1),
    ],
    ids=["text", "error", "retrieved", "result"],
)
def test_whatever_a_tool_gives_comes_back_well_formed(value, passages):
    @tool
    def give():
        if isinstance(value, ToolError):
            raise value
        return value

    result = give.invoke({})
    assert (result.output, result.is_error) == (MENDED, isinstance(value, ToolError))
    assert result.evidence == [Passage(title=MENDED, text=MENDED)] * passages
