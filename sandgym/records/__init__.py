"""Plain data and errors, with no I/O. Every other layer speaks in these."""

from sandgym.records.calls import Action, Retrieved, ToolCall, ToolResult
from sandgym.records.coding import CodingTask
from sandgym.records.episodes import ActionSpaceName, Episode, Label, Turn
from sandgym.records.errors import (
    HarnessError,
    ParseError,
    SandgymError,
    SetupError,
    ToolError,
    WreckedError,
)
from sandgym.records.files import Edit, Edits, File, Tree
from sandgym.records.tasks import Passage, SearchTask, Task
from sandgym.records.verdicts import Change, Finding, Verdict

__all__ = [
    "Action",
    "ActionSpaceName",
    "Change",
    "CodingTask",
    "Edit",
    "Edits",
    "Episode",
    "File",
    "Finding",
    "HarnessError",
    "Label",
    "ParseError",
    "Passage",
    "Retrieved",
    "SandgymError",
    "SearchTask",
    "SetupError",
    "Task",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Tree",
    "Turn",
    "Verdict",
    "WreckedError",
]
