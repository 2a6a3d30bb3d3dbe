"""Stored names must outlive any move or private rename. If a test here fails, mend sandgym/runs/names.py."""

import json

import pytest

import sandgym
from sandgym.rewards import answers, calls, judged, math, search
from sandgym.rewards.budget import budget
from sandgym.rewards.judge import Judge
from sandgym.runs.names import stable_name
from sandgym.runs.settings import describe
from sandgym.search import Index
from tests.rollouts.shop import SHOP, quick

URL = "http://127.0.0.1:1/v1"
JUDGE = Judge(model="m", base_url=URL)
success, collateral, tampering = sandgym.default_rewards("coding")


@pytest.mark.parametrize(
    ("code", "stored", "in_format_1"),
    [
        (sandgym.Env, "Env", "envs.env:Env"),
        (sandgym.Coding, "Coding", "envs.coding:Coding"),
        (sandgym.WikiSearch, "WikiSearch", "envs.wikisearch:WikiSearch"),
        (Index, "Index", "search.index:Index"),
        (sandgym.OpenAIPolicy("m", URL).trim, "default_trim", "rollouts.history:drop_oldest_output"),
        (success.function, "success", "rewards.hooks:success"),
        (collateral.function, "collateral", "rewards.coding:collateral"),
        (tampering.function, "tampering", "rewards.coding:tampering"),
        (budget.function, "budget", "rewards.budget:budget"),
        (search.evidence.function, "evidence", "rewards.search:evidence"),
        (search.unanswered.function, "unanswered", "rewards.search:unanswered"),
        (answers.answer_f1.function, "answer_f1", "rewards.answers:answer_f1"),
        (answers.is_correct, "is_correct", "rewards.answers:is_correct"),
        (calls.well_formatted.function, "well_formatted", "rewards.calls:well_formatted"),
        (calls.naive_any_call.function, "naive_any_call", "rewards.calls:naive_any_call"),
        (math.math_correct, "math_correct", "rewards.math:math_correct"),
        (judged.turn_judge(JUDGE).function.func, "turn_judge", "rewards.judged:_judge_turn"),
        (judged.answer_judge(JUDGE).function.func, "answer_judge", "rewards.judged:_score_answer"),
        (judged.diff_judge(JUDGE).function.func, "diff_judge", "rewards.judged:_judge_diff"),
        (judged.answer_grader(JUDGE).func, "answer_grader", "rewards.judged:_grade_answer"),
    ],
)
def test_our_own_code_keeps_its_stored_name(code, stored, in_format_1):
    assert describe(code) == stable_name(f"sandgym.{in_format_1}") == f"sandgym:{stored}"


def test_a_judged_reward_keeps_its_stored_arguments():
    judge = describe(JUDGE)
    assert judge == {
        "model": "m",
        "base_url": URL,
        "api_key": None,
        "tools": [],
        "tool_rounds": 4,
        "retries": 2,
        "timeout": 120,
        "concurrency": 16,
        "max_chars": 30000,
        "cache": None,
        "options": {},
    }
    assert describe(judged.turn_judge(JUDGE, "Good?").function)["args"] == [judge, "Good?", None, 50]
    for make in (judged.answer_judge, judged.diff_judge):
        assert describe(make(JUDGE, "Good?").function)["args"] == [judge, "Good?", None]


@pytest.mark.parametrize("text", [SHOP, "sandgym_extras.hooks:success", "sandgym", "sandgym. Note: be brief"])
def test_other_names_and_texts_are_unchanged(text):
    assert stable_name(text) == text


def test_a_users_code_keeps_its_module():
    assert describe(quick.function) == "tests.rollouts.shop:quick"


def test_a_run_stores_no_module_of_ours(tmp_path):
    sandgym.run(sandgym.WikiSearch(grader=answers.is_correct), "oracle", tmp_path, limit=1)
    settings = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert (settings["env"], settings["revision"]) == ("sandgym:WikiSearch", 2)
    assert "sandgym." not in json.dumps(settings)
