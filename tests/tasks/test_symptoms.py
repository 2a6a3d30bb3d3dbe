from sandgym.tasks.generate.symptoms import bug_report


def test_a_report_shows_different_tests_before_more_cases_of_one():
    failures = {f"t.py::test_a[{case}]": "assert 1 == 2" for case in range(9)} | {"t.py::test_z": "KeyError"}
    report = bug_report(failures, [], others_fail=False)
    assert "These 10 tests" in report
    assert "- t.py::test_z\n  KeyError\n- and 5 more" in report
    assert "even before" not in report


def test_a_message_that_quotes_the_faulty_line_is_withheld():
    report = bug_report(
        {"t.py::test_a": "Error in: return a - b"}, ["    return a - b", ""], others_fail=True
    )
    assert "- t.py::test_a\n\n" in report
    assert "even before the bug" in report


def test_a_report_holds_nothing_that_differs_by_run():
    report = bug_report({"t.py::test_a": "assert <A at 0x7f3a> == '/tmp/pytest-3/x' + 0x10"}, [], False)
    assert "assert <A at ...> == '...' + 0x10" in report
