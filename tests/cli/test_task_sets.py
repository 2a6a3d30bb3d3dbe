import json

import sandgym


def test_split_writes_two_sets_that_load_and_says_what_it_kept_together(command, tmp_path):
    rows = [
        "question,answer,Date",
        "Who wrote Faust?,Goethe,2020-01-01",
        "Where is Rome?,Italy,2021-01-01",
        "What is ice?,Water,2022-01-01",
        "who wrote faust,Goethe,2023-01-01",
    ]
    (tmp_path / "quiz.csv").write_text("\n".join(rows))
    arguments = ["tasks", "split", tmp_path / "quiz.csv", "--by", "time", "--out", tmp_path / "out"]
    printed = command(*arguments).stdout
    assert "test: 2 of 4 (50%)\nNear-duplicates kept together: 1 by wording." in printed
    assert "is of 2022-01-01.\nTest tasks that are older, but are tied to newer ones: 1." in printed
    first, *middle, last = sandgym.load_tasks(tmp_path / "quiz.csv")
    assert sandgym.load_tasks(tmp_path / "out" / "train") == middle
    assert sandgym.load_tasks(tmp_path / "out" / "test") == [first, last]
    assert "already exists" in command(*arguments).stderr


def test_filter_counts_what_it_left_out_and_writes_no_empty_set(command, tmp_path):
    sandgym.run("search", "oracle", tmp_path / "run", limit=6)
    arguments = ["tasks", "filter", "search", "--run", tmp_path / "run", "--where", "hops>1", "--out"]
    result = json.loads(command(*arguments, tmp_path / "a.jsonl", "--min-pass-rate", 1, "--json").stdout)
    assert result["left_out"] == {"by metadata": 100, "with too few scored episodes": 196}
    assert result["tasks"] == len(sandgym.load_tasks(tmp_path / "a.jsonl")) == 4
    assert "4 always passed" in command(*arguments, tmp_path / "b").stderr
    assert not (tmp_path / "b").exists()
