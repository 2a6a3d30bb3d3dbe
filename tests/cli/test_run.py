import json
import signal

import pytest

import sandgym
from tests.rollouts.kills import ROOT, running, stored, wait_for
from tests.rollouts.served import completion, endpoint
from tests.rollouts.shop import SHOP

LONG_RUN = ["run", SHOP, "--policy", "tests.rollouts.shop:stalling_clerk", "--limit", 10, "--samples", 100]


@pytest.mark.slow
def test_1000_episodes_killed_three_times_end_as_exactly_1000(command, tmp_path):
    for reached in (200, 450, 700):
        with running(*LONG_RUN, "--out", tmp_path, STALL_AFTER="540") as process:
            wait_for(reached, tmp_path, process)
            process.send_signal(signal.SIGKILL)
        assert stored(tmp_path) < 1000
    summary = json.loads(command(*LONG_RUN, "--out", tmp_path, "--json", cwd=ROOT).stdout)
    assert (summary["episodes"], summary["unscored"], summary["success_rate"]) == (1000, 0, 1)
    assert len({(each.task.id, each.seed) for each in sandgym.Run(tmp_path)}) == stored(tmp_path) == 1000


def test_a_second_writer_is_refused_and_ctrl_c_does_not_wait_for_the_model(cli, tmp_path):
    with running(*LONG_RUN, "--out", tmp_path, STALL_AFTER="20") as process:
        wait_for(5, tmp_path, process)
        status, _, errors = cli(*LONG_RUN, "--out", tmp_path)
        assert (status, "Another run is writing" in errors) == (2, True)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, errors.strip()) == (130, f"Stopped. Repeat the command to resume {tmp_path}.")


def test_a_scripted_policy_is_labelled_wherever_its_figures_appear(cli):
    _, text, _ = cli("run", "search", "--policy", "oracle", "--limit", 2, "--out", "a")
    summary = json.loads(cli("run", "search", "--policy", "oracle", "--limit", 2, "--out", "a", "--json")[1])
    assert (summary["success_rate"], summary["mean_reward"], summary["scripted"]) == (1, 1.5, True)
    for printed in (text, cli("rescore", "a", "--out", "b")[1], cli("compare", "a", "b")[1]):
        assert summary["note"] in printed
    assert "not model results" in summary["note"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_come_from_a_toml_file_and_the_command_line_wins(cli, tmp_path, encoding):
    with endpoint(lambda body: completion("Done.")) as server:
        settings = f"""
            env = "{SHOP}"
            out = "résumé"
            model = "m"
            base_url = "{server.url}"
            limit = 5
            token-ids = true
            extra_body = {{ top_p = 0.5 }}
            extra_reward = ["tests.rollouts.shop:quick"]
            weight = {{ quick = 3 }}
            [set]
            system_prompt = "42"
        """
        more = ["--weight", "success=2", "--set", "max_observation=500"]  # These add to the file's.
        (tmp_path / "run.toml").write_text(settings, encoding=encoding, newline="\r\n")
        summary = json.loads(cli("run", "--config", "run.toml", "--limit", 2, *more, "--json")[1])
    assert (summary["out"], summary["episodes"], summary["mean_reward"]) == ("résumé", 2, 3)
    body = server.bodies[0]
    assert (body["top_p"], body["logprobs"], body["messages"][0]["content"]) == (0.5, True, "42")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("sample = 2", "Did you mean 'samples'"),
        ("samples = 2.5", "--samples"),
        ("samples =", "not valid TOML"),
        ("seed = [1]", "one value"),
    ],
)
def test_a_faulty_toml_file_is_refused(cli, tmp_path, settings, message):
    (tmp_path / "run.toml").write_text(settings)
    status, _, errors = cli("run", SHOP, "--config", "run.toml", "--policy", "noop", "--out", "a")
    assert (status, message in errors) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Say who plays"),
        (["--model", "m"], "--base-url"),
        (["--model", "m", "--base-url", "localhost:8000"], "must be a URL"),
        (["--policy", "noop", "--temperature", 1], "--temperature does not go with --policy"),
        (["--policy", "noop", "--weight", "success=much"], "must be a number"),
        (["--policy", "noop", "--set", "samples=2"], "option of its own"),
        (["--policy", "noop", "--monitor", "tests.rollouts.shop:quick"], "is not a monitor"),
        (["--policy", "noop", "--tasks", "absent.jsonl"], "absent.jsonl"),
        (["--policy", "noop", "--config", "absent.toml"], "absent.toml"),
    ],
)
def test_a_set_up_fault_is_one_message(cli, arguments, message):
    status, printed, errors = cli("run", "search", "--out", "a", *arguments)
    assert (status, printed, message in errors) == (2, "", True)


def test_a_run_with_nothing_scored_fails_and_shows_the_cause_as_text(cli):
    with endpoint(lambda body: (400, b"\x1b[2J[bold]no")) as server:
        status, printed, errors = cli(
            "run", SHOP, "--model", "m", "--base-url", server.url, "--limit", 2, "--out", "a"
        )
    assert status == 1
    assert "\\x1b[2J[bold]no" in printed
    assert "\\x1b[2J[bold]no" in errors
    assert "\x1b" not in printed + errors


def test_what_a_policy_prints_stays_out_of_the_json(cli):
    _, printed, errors = cli("run", SHOP, "--policy", "tests.rollouts.shop:idle", "--out", "a", "--json")
    assert (json.loads(printed)["episodes"], "thinking aloud" in errors) == (12, True)


def test_a_run_is_rescored_and_exported(cli, tmp_path):
    cli("run", SHOP, "--policy", "examples.own_env:clerk", "--out", "a")
    _, printed, _ = cli(
        "rescore",
        "a",
        "--out",
        "b",
        "--extra-reward",
        "tests.rollouts.shop:quick",
        "--weight",
        "success=2",
        "--json",
    )
    assert json.loads(printed)["mean_reward"] == 2.5
    assert (
        json.loads(cli("export", "b", "--format", "chat", "--out", "sft.jsonl", "--json")[1])["episodes"]
        == 12
    )
    assert len((tmp_path / "sft.jsonl").read_text().splitlines()) == 12


@sandgym.monitor
def solved(episode):
    return episode.success


@sandgym.monitor
def remark(episode):
    print("noted")
    if episode.task.id == "shop-2":
        raise ValueError("\x1b[2J")
    return "\x1b[2J\nsuccess 0%"


def test_labels_are_printed_as_text_by_run_rescore_and_compare(cli):
    played = ["run", SHOP, "--policy", "examples.own_env:clerk", "--limit", 2, "--out", "a"]
    assert (
        "label       solved: 100.0% (2 of 2 have a value)"
        in cli(*played, "--monitor", f"{__name__}:solved")[1]
    )

    rescored = ["rescore", "a", "--out", "b", "--monitor", f"{__name__}:remark"]
    _, printed, errors = cli(*rescored, "--json")
    labels = json.loads(printed)["labels"]
    assert (labels["solved"]["mean"], labels["remark"]["count"], labels["remark"]["missing"]) == (1, 1, 1)
    assert "ValueError: \\x1b[2J" in errors
    assert "remark: \\x1b[2J\\nsuccess 0% 100.0% (1 of 2 have a value)" in cli(*rescored)[1]

    rows = [line.split() for line in cli("compare", "b", "b")[1].splitlines() if line.startswith("label.")]
    assert rows[0][0] == "label.remark=\\x1b[2J\\nsuccess"
    assert " ".join(rows[0]).endswith("(1 of 2 pairs have a value)")
    assert rows[1][:4] == ["label.solved", "100.0%", "100.0%", "+0.0%"]


@pytest.mark.sandbox
def test_the_example_environment_is_compared_under_both_action_spaces(cli, tmp_path):
    found = json.loads(cli("compare", SHOP, "--policy", "examples.own_env:clerk", "--out", "a", "--json")[1])
    assert (found["a"]["label"], found["b"]["label"], found["pairs"]) == ("mcp", "terminal", 12)
    assert found["metrics"]["success"]["a"] == found["metrics"]["success"]["b"] == 1
    assert "The runs' settings differ in: actions (mcp -> terminal)." in found["notes"]
    assert json.loads((tmp_path / "a" / "comparison.json").read_text()) == {"format": 1} | found
    assert json.loads(cli("compare", "a", "--json")[1]) == found
    assert sandgym.Run("a/terminal").manifest.sandbox["backend"] in ("docker", "bubblewrap")
    assert len((ROOT / "examples" / "own_env.py").read_text().splitlines()) < 60


@pytest.mark.sandbox
def test_a_model_is_compared_on_coding_with_one_call_format_and_the_same_seeds(cli):
    def litters(body):
        if len(body["messages"]) > 2:
            return completion("Done.")
        if '"name": "bash"' in body["messages"][0]["content"]:
            return completion(
                '<tool_call>{"name": "bash", "arguments": {"command": "echo x > junk.txt"}}</tool_call>'
            )
        return completion('<tool_call>{"name": "list_files", "arguments": {}}</tool_call>')

    with endpoint(litters) as server:
        model = ["--model", "m", "--base-url", server.url, "--tool-format", "prompt"]
        status, printed, _ = cli("compare", "coding", *model, "--limit", 2, "--out", "a")
    rows = {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line}
    assert status == 0
    assert rows["collateral_rate"] == ["0.0%", "100.0%", "+100.0%", "-", "too", "little", "data"]
    assert rows["tokens"][:3] == ["14.000", "14.000", "+0.000"]
    assert "+Your tools: bash(" in printed
    seeds = {True: [], False: []}
    for body in server.bodies:
        seeds['"name": "bash"' in body["messages"][0]["content"]].append(body["seed"])
    assert sorted(seeds[True]) == sorted(seeds[False])


@pytest.mark.parametrize("arguments", [["search"], ["a", "b", "--limit", 1], ["a", "b"]])
def test_compare_says_what_it_needs(cli, arguments):
    status, _, errors = cli("compare", *arguments)
    assert (status, "folder" in errors) == (2, True)
