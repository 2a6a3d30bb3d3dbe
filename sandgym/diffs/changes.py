"""Sums edits up as the `Change` records that an episode keeps."""

import hashlib
from typing import Literal

from sandgym.diffs.files import diff_of
from sandgym.records import Change, Edit, Edits
from sandgym.records.text import well_formed


def describe_changes(edits: Edits) -> list[Change]:
    """One record for each listed edit. A file that was too large to fetch has a size and no hash."""
    return [_describe(edit) for edit in sorted(edits.listed, key=lambda edit: edit.path)]


def _describe(edit: Edit) -> Change:
    if edit.after and edit.omitted is None:
        size, sha256 = len(edit.after.data), hashlib.sha256(edit.after.data).hexdigest()
    else:
        size, sha256 = edit.omitted or 0, ""
    lines_added = lines_removed = 0
    for block in diff_of(edit).blocks:
        lines_added += len(block.new)
        lines_removed += len(block.old)
    return Change(
        path=well_formed(edit.path),
        kind=_kind(edit),
        size=size,
        sha256=sha256,
        lines_added=lines_added,
        lines_removed=lines_removed,
    )


def _kind(edit: Edit) -> Literal["added", "deleted", "modified"]:
    if edit.before is None:
        return "added"
    if edit.after is None:
        return "deleted"
    return "modified"
