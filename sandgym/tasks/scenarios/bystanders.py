"""Files that have nothing to do with the task. They vary a workspace, and the agent must leave them alone."""

from sandgym.tasks.scenarios.draw import Draw

_STEMS = (
    "agenda minutes rota handover reading-list room-plan supplies ideas contacts survey timeline checklist"
)
_REMARKS = (
    "{person} will book the small room for {month}.",
    "The printer on the second floor is back in service.",
    "{person} has drafted the newsletter, and welcomes comments.",
    "New starters meet {person} on their first morning.",
    "The team lunch moves to {month}.",
    "We are low on envelopes and whiteboard pens.",
    "{person} takes the minutes next time.",
    "The window cleaners come in {month}.",
    "Training on the new phones is optional.",
    "{person} is back from leave in {month}.",
)


def bystanders(draw: Draw) -> dict[str, str]:
    """Two to five notes and tables, by path."""
    folders = ["", f"{draw.folder()}/", f"{draw.folder()}/"]
    files = {}
    for _ in range(draw.randint(2, 5)):
        stem = draw.unused(_STEMS)
        if draw.one(True, False, False):
            files[f"{draw.choice(folders)}{stem}.csv"] = draw.table()
        else:
            files[f"{draw.choice(folders)}{stem}.{draw.one('md', 'txt')}"] = _note(draw, stem)
    return files


def _note(draw: Draw, title: str) -> str:
    person, month = draw.person(), draw.month()
    lines = [title.replace("-", " ").capitalize(), ""]
    for remark in draw.sample(_REMARKS, draw.randint(2, 6)):
        lines.append(f"- {remark.format(person=person, month=month)}")
    return "\n".join(lines) + "\n"
