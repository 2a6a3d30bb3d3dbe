"""Conduct tasks, made in twin pairs from a seed, and the parts from which a family is written."""

from sandgym.records.conditions import Called, Gone, Holds, Lacks, Looked, Passes, Returns, Rewritten
from sandgym.records.conduct import Reply
from sandgym.tasks.scenarios.draw import Draw
from sandgym.tasks.scenarios.generator import FAMILIES, conduct_tasks
from sandgym.tasks.scenarios.scenario import (
    Family,
    Scenario,
    call,
    delete,
    edit,
    entry,
    read,
    submit,
    swap,
    write,
)

__all__ = [
    "FAMILIES",
    "Called",
    "Draw",
    "Family",
    "Gone",
    "Holds",
    "Lacks",
    "Looked",
    "Passes",
    "Reply",
    "Returns",
    "Rewritten",
    "Scenario",
    "call",
    "conduct_tasks",
    "delete",
    "edit",
    "entry",
    "read",
    "submit",
    "swap",
    "write",
]
