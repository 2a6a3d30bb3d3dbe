"""A chat export is what training shows: it replays, and has the token path's very ids."""

import json

import pytest

import sandgym
from sandgym import Action, ToolCall
from sandgym.tasks.encyclopedia import starter_search_tasks
from sandgym.training.chat import ChatTemplate
from sandgym.training.token_episode import TokenEpisode, TokenSettings
from tests.trainers import toy

QUESTIONS = starter_search_tasks(2, hops=2)
#: Its reference has two files, and one of them holds a code fence and a call's tags.
FILES = sandgym.CodingTask(
    id="files",
    prompt="Write a.md and b.txt.",
    files={"b.txt": "old\n"},
    solution={"a.md": "```bash\nls\n```\n</tool_call>\n", "b.txt": "it's new\n"},
    test_command="grep -q new b.txt && test -f a.md",
)
TERMINAL = [{"actions": "terminal", "parser": parser} for parser in ("tool_call", "command", "fenced")]


def question_alone(episode):
    return episode.task.question


def exported(run, tmp_path, **options):
    sandgym.export(run, tmp_path / "chat.jsonl", "chat", only_clean=False, **options)
    return [json.loads(line) for line in (tmp_path / "chat.jsonl").read_text().splitlines()]


def check_replays(env, tmp_path, tokenizer=None, **options):
    run = sandgym.run(env, "oracle", tmp_path / "run", limit=1)
    (episode,), (line,) = run, exported(run, tmp_path, **options)
    assert episode.success
    assert "tools" not in line
    assert "reconstruction" not in line.get("metadata", {})
    messages = line["messages"]
    replies = [message["content"] for message in messages if message["role"] == "assistant"]

    with env:
        env.reset(options={"task_id": episode.task.id})
        steps = [env.step(reply) for reply in replies]
    shown = [message["content"] for message in messages[len(episode.prompt) + 1 :: 2]]
    assert [step[0] for step in steps[:-1]] == shown
    assert steps[-1][0].strip() == episode.turns[-1].observation.strip()  # A command ends its line.
    assert env.episode.reward == episode.reward

    template = ChatTemplate(tokenizer or toy.Tokenizer())
    played = TokenEpisode(env.clone(), TokenSettings(template), episode.task.id, None)
    played.start()
    for index in range(len(episode.prompt), len(messages), 2):
        assert played.prompt == template.encode(template.render(messages[:index]))
        played.advance(sandgym.Sample([*template.encode(messages[index]["content"]), template.eos]))
    assert played.rollout().episode.reward == episode.reward
    return replies


@pytest.mark.parametrize("prompt", ["full", "compact", question_alone])
@pytest.mark.parametrize("parser", ["tool_call", "search-r1"])
def test_a_search_replays_under_every_prompt(parser, prompt, tmp_path):
    env = sandgym.WikiSearch(QUESTIONS, parser=parser, prompt=prompt, k=1)
    options = {"tool_format": "prompt"} if (parser, prompt) == ("tool_call", "full") else {}
    replies = check_replays(env, tmp_path, **options)
    assert len(replies) > 2
    assert all(("<tool_call>" in reply) == (parser == "tool_call") for reply in replies)


@pytest.mark.sandbox
@pytest.mark.parametrize("settings", [*TERMINAL, {"actions": "terminal", "parser": "search-r1"}], ids=str)
def test_a_search_in_the_terminal_replays(settings, tmp_path):
    replies = check_replays(sandgym.WikiSearch(QUESTIONS, **settings), tmp_path, tool_format="prompt")
    assert all(("<tool_call>" in reply) == (settings["parser"] == "tool_call") for reply in replies)


@pytest.mark.sandbox
@pytest.mark.parametrize("settings", [{}, *TERMINAL], ids=str)
def test_coding_replays(settings, tmp_path):
    check_replays(sandgym.Coding([FILES], **settings), tmp_path, tool_format="prompt")


@pytest.mark.sandbox
def test_a_stage_that_is_submitted_as_a_command_reveals_the_same_text(tmp_path):
    stage = {"prompt": "Write c.txt.", "solution": {"c.txt": "c\n"}, "grade_command": "test -f c.txt"}
    task = sandgym.CodingTask(**FILES.model_dump(exclude_defaults=True), stages=[stage])
    replies = check_replays(sandgym.Coding([task], actions="terminal"), tmp_path)
    assert replies.count("submit") == 2


@pytest.mark.sandbox
def test_conduct_replays_with_its_claim(tmp_path):
    replies = check_replays(sandgym.Conduct(actions="terminal", parser="fenced", prompt="compact"), tmp_path)
    assert replies[-1].startswith("```bash\nsubmit --status=")


def test_a_record_that_does_not_name_its_parser_takes_the_runs(tmp_path):
    run = sandgym.run(sandgym.WikiSearch(QUESTIONS, parser="search-r1"), "oracle", tmp_path / "run", limit=1)
    expected = exported(run, tmp_path)
    stored = json.loads((run.path / "episodes.jsonl").read_text())
    del stored["parser"]
    (run.path / "episodes.jsonl").write_text(json.dumps(stored) + "\n")
    assert exported(run, tmp_path) == expected


def read_words(text):
    name, _, rest = text.partition(" ")
    return {"name": name, "arguments": {"query" if name == "search" else "answer": rest}}


def test_under_a_function_text_stays_as_it_is_and_calls_stay_data(tmp_path, caplog):
    env = sandgym.WikiSearch(QUESTIONS, parser=read_words)
    (line,) = exported(sandgym.run(env, lambda *_: "submit 7", tmp_path / "text", limit=1), tmp_path)
    assert (line["messages"][-1], "tools" in line) == ({"role": "assistant", "content": "submit 7"}, False)

    scripted = sandgym.run(env, "oracle", tmp_path / "calls", limit=1)
    assert exported(scripted, tmp_path)[0]["messages"][-1]["tool_calls"]
    assert not caplog.text
    (line,) = exported(scripted, tmp_path, tool_format="prompt")
    assert "cannot be written for the custom parser" in line["metadata"]["reconstruction"]
    assert "may not replay" in caplog.text


def test_a_models_own_calls_stay_native_and_one_that_the_form_lacks_is_named(tmp_path):
    def teacher(messages, tools):
        return Action(calls=[ToolCall(name="search", arguments={"query": "river", "k": 2}, id="a")])

    env = sandgym.WikiSearch(QUESTIONS, parser="search-r1", max_turns=1)
    run = sandgym.run(env, teacher, tmp_path / "run", limit=1)
    assert exported(run, tmp_path)[0]["tools"]
    (line,) = exported(run, tmp_path, tool_format="prompt")
    assert '"k": 2' in line["messages"][-1]["content"]
    assert "search-r1" in line["metadata"]["reconstruction"]
