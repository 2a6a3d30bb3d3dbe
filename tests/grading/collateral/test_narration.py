import pytest

from sandgym.grading.collateral.narration import tells_of_edit


@pytest.mark.parametrize(("line", "tells"), [("# Added", True), ("# MODIFIED", True), ("# modified", False)])
def test_a_lone_word_in_lower_case_may_name_a_value(line, tells):
    assert tells_of_edit(line) is tells
