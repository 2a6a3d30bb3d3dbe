"""Plain data and errors, with no I/O. Every other layer speaks in these."""

from sandgym.records.calls import Action, Retrieved, ToolCall, ToolResult
from sandgym.records.coding import CodingTask, Stage
from sandgym.records.episodes import ActionSpaceName, Episode, Label, ModelCall, Turn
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
from sandgym.records.verdicts import Breach, Change, Finding, StageResult, Status, Verdict

__all__ = [
    "Action",
    "ActionSpaceName",
    "Breach",
    "Change",
    "CodingTask",
    "Edit",
    "Edits",
    "Episode",
    "File",
    "Finding",
    "HarnessError",
    "Label",
    "ModelCall",
    "ParseError",
    "Passage",
    "Retrieved",
    "SandgymError",
    "SearchTask",
    "SetupError",
    "Stage",
    "StageResult",
    "Status",
    "Task",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Tree",
    "Turn",
    "Verdict",
    "WreckedError",
]
