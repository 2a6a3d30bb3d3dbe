"""inspect's own `eval`, `score` and command line, with scripted models."""

import subprocess
import sys
from pathlib import Path

import anyio
import inspect_ai
import pytest
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model

import sandgym
from sandgym.trainers.inspect_ai import evaluation, rewards
from tests.envs.harness import programs
from tests.trainers.installed import chat_server
from tests.trainers.labelled import LABELLED_SHOP
from tests.trainers.scripts import CASES, CODING_TASK, say, script

ADD, SUBMIT = say("add", item="pear"), say("submit")


def call(name, **arguments):
    return ModelOutput.for_tool_call("mockllm", name, arguments)


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    def run(replies, task, **options):
        """A reply is text, an output, or an async function that gives one."""

        async def answer(messages, tools, *_):
            run.tools = [tool.name for tool in tools]
            reply = replies[sum(each.role == "assistant" for each in messages)]
            if callable(reply):
                reply = await reply()
            if isinstance(reply, str):
                reply = ModelOutput.from_content("mockllm", reply)
            # Without a count, inspect would download a tokenizer to make one.
            return reply.model_copy(update={"usage": ModelUsage(output_tokens=7, total_tokens=7)}, deep=True)

        model = get_model("mockllm/model", custom_outputs=answer)
        (log,) = inspect_ai.eval(task, model=model, log_dir=str(tmp_path), display="none", **options)
        return log

    return run


def means(log):
    assert log.status == "success", log.error
    return {each.name: each.metrics["mean"].value for each in log.results.scores}


@pytest.mark.parametrize(("name", "actions", "task_id"), CASES)
def test_each_sample_earns_what_env_step_pays(name, actions, task_id, evaluate, sandboxes):
    replies, paid = script(name, actions, task_id)
    log = evaluate(replies, evaluation(name, {"actions": actions}, "prompt"), sample_id=task_id, epochs=2)
    scores = means(log)
    assert (scores["reward"], scores["success"], scores["malformed"]) == (pytest.approx(sum(paid)), 1, 1)
    assert sum(scores[part] for part in scores if part.startswith("reward/")) == pytest.approx(sum(paid))
    assert log.samples[0].scores["rewards"].metadata["turn_rewards"] == pytest.approx(paid)
    assert (evaluate.tools, sandboxes.open) == ([], set())


def test_native_calls_are_answered_and_labels_are_scores(evaluate, tmp_path):
    task = evaluation(LABELLED_SHOP, record=str(tmp_path / "record"))
    log = evaluate([call("add", item="pear"), call("submit")], task)
    scores, sample = means(log), log.samples[0]
    assert evaluate.tools == ["add", "leaflet", "submit"]
    assert (scores["success"], scores["label/bought"], scores["label/items"]) == (0.5, 1, 1)
    assert sample.scores["rewards"].metadata["labels"]["mood"] == "calm"
    asked, answer = sample.messages[2:4]
    assert (answer.tool_call_id, answer.text) == (asked.tool_calls[0].id, "1 in the cart")
    assert sandgym.metrics(tmp_path / "record")["success"] == 0.5
    again = inspect_ai.score(read_eval_log(log.location), rewards(), action="overwrite", display="none")
    assert means(again)["success"] == 0.5


def quiz(**settings):
    return programs.quiz(programs.LOOP, **settings)


@pytest.mark.sandbox
def test_the_model_gets_a_harnesss_own_messages_and_tools(evaluate):
    log = evaluate([call("bash", command="expr 6 \\* 7"), "42"], evaluation(f"{__name__}:quiz"))
    said = [message.text for message in log.samples[0].messages]
    assert (means(log)["success"], evaluate.tools) == (1, ["bash"])
    assert (said[0], said[3]) == ("You fix code.", "42\n")


def test_a_call_that_inspect_could_not_read_runs_nothing(evaluate):
    broken = call("submit")
    broken.message.tool_calls[0].parse_error = "Error parsing the arguments"
    scores = means(evaluate([broken, ADD, SUBMIT], evaluation(LABELLED_SHOP), sample_id="pear"))
    assert (scores["malformed"], scores["success"]) == (1, 1)


def test_an_unscored_episode_is_in_no_mean(evaluate):
    second = iter([say("add", item="fire"), SUBMIT])

    async def differing():
        return next(second)

    log = evaluate([ADD, differing], evaluation(LABELLED_SHOP), sample_id="pear", epochs=2)
    assert means(log)["reward"] == 1
    assert sum("on fire" in (each.scores["rewards"].explanation or "") for each in log.samples) == 1


async def hang():
    await anyio.sleep_forever()


@pytest.mark.parametrize(
    ("second", "options"),
    [
        (say("leaflet"), {"message_limit": 4}),
        (hang, {"time_limit": 4}),
        (ModelOutput.from_content("mockllm", "Too long.", stop_reason="model_length"), {}),
    ],
    ids=["messages", "time", "context"],
)
def test_work_that_a_limit_cuts_short_is_graded(second, options, evaluate):
    scores = means(evaluate([ADD, second], evaluation(LABELLED_SHOP), sample_id="pear", **options))
    assert (scores["reward"], scores["truncated"]) == (1, 1)


@pytest.mark.sandbox
def test_a_models_error_is_inspects_error_and_releases_the_sandbox(evaluate, sandboxes, tmp_path):
    async def down():
        raise ValueError("no model")

    log = evaluate([down], evaluation("coding", record=str(tmp_path / "record")), sample_id=CODING_TASK)
    assert (log.status, "no model" in log.error.message) == ("error", True)
    assert (sandboxes.most, sandboxes.open) == (1, set())
    assert sandgym.metrics(tmp_path / "record")["unscored"] == 1


def test_the_command_line_finds_the_task(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("LOCAL_API_KEY", "none")
    with chat_server.model([ADD]) as url:
        line = [
            *(Path(sys.executable).with_name("inspect"), "eval", "sandgym/evaluation", "--display", "none"),
            *("-T", f"env={LABELLED_SHOP}", "-T", "arguments={max_turns: 1}", "--log-dir", tmp_path),
            *("--model", "openai-api/local/scripted", "--model-base-url", url),
        ]
        subprocess.run(line, check=True)
    (log,) = list_eval_logs(str(tmp_path))
    assert means(read_eval_log(log))["success"] == 0.5
