import pickle

import pytest

from sandgym import CollateralConfig, Finding, HarnessError, SetupError
from sandgym.rewards.judge import Judge
from sandgym.rewards.judged import collateral_judge
from tests.grading.collateral import cart
from tests.rewards.endpoint import NO, YES

WORK = cart.fixed("in items)", "in list(items))")


def config(endpoint, **settings):
    return CollateralConfig(judge=collateral_judge(Judge("judge", endpoint.url, retries=0, **settings)))


def test_a_no_becomes_a_finding_with_the_judges_reason(endpoint):
    endpoint.script(NO)
    copy = pickle.loads(pickle.dumps(config(endpoint)))
    penalty, [finding], _ = cart.judge(WORK, config=copy, prompt="Totals are low.")
    assert (penalty, finding.kind, finding.path, finding.reason) == (0.2, "judged", "cart.py", "It is not.")
    assert "Totals are low." in endpoint.shown()
    assert "+    return sum(price(item) for item in list(items))" in endpoint.shown()


def test_a_yes_adds_nothing_and_takes_nothing_away(endpoint):
    endpoint.script(YES)
    assert cart.kinds(WORK | {"a.txt": "x"}, config=config(endpoint)) == [("stray_file", "a.txt")]
    assert len(endpoint.requests) == 1


def test_the_reference_and_a_failure_are_not_judged(endpoint):
    assert cart.kinds(cart.FIX, config=config(endpoint)) == []
    assert cart.kinds(cart.fixed("in items)", "in [])"), config=config(endpoint), success=False) == []
    assert endpoint.requests == []


def test_a_change_too_long_to_show_is_charged_unseen(endpoint):
    assert cart.kinds(WORK, config=config(endpoint, max_chars=20)) == [("judged", "cart.py")]
    assert endpoint.requests == []


def test_a_servers_fault_is_no_score(endpoint):
    endpoint.script(500)
    with pytest.raises(HarnessError):
        cart.judge(WORK, config=config(endpoint))


def test_any_function_may_judge():
    def judge(prompt, hunks):
        return [Finding(kind="ugly", path=path, reason="two\nlines", cost=-5) for path in hunks]

    assert cart.kinds(WORK, config=CollateralConfig(judge=judge)) == [("judged", "cart.py")]
    with pytest.raises(HarnessError, match="list of Findings"):
        cart.judge(WORK, config=CollateralConfig(judge=lambda prompt, hunks: "bad"))
    with pytest.raises(SetupError, match="judge must be a function"):
        CollateralConfig(judge="gpt")
