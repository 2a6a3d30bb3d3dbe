import pytest

import sandgym


def always(episode):
    return True


def test_a_run_of_a_made_environment_is_not_resumed_with_another_grader(tmp_path):
    sandgym.run(sandgym.WikiSearch(), "noop", tmp_path, limit=2)
    assert sandgym.run(sandgym.WikiSearch(), "noop", tmp_path, limit=2).summary().episodes == 2
    with pytest.raises(sandgym.SetupError, match=r"made_with\.grader was None"):
        sandgym.run(sandgym.WikiSearch(grader=always), "noop", tmp_path, limit=2)
