import itertools
import shutil
from types import SimpleNamespace

import pytest

from sandgym.records import SetupError
from sandgym.rollouts.check import check_tasks
from sandgym.sandboxes import SandboxConfig
from sandgym.tasks import load_tasks
from sandgym.tasks.generate import baseline, generator
from sandgym.tasks.generate.generator import generate_tasks
from tests.tasks.toy_repository import FILES, SOURCE, lay_down

RELIABLE = ["tests/test_shop.py::test_price[few - retail]", "tests/test_shop.py::test_price[many]"]


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    return folder, generate_tasks(lay_down(folder / "shop"), folder / "out", count=50)


@pytest.fixture
def one_baseline_run(monkeypatch):
    monkeypatch.setattr(baseline, "BASELINE_RUNS", 1)


@pytest.mark.sandbox
def test_a_mutation_is_kept_only_if_a_reliable_test_catches_it(generated):
    folder, made = generated
    tasks = load_tasks(folder / "out")
    assert (made.mutations, made.dropped, made.tests, made.tests_left_out) == (11, {"unnoticed": 1}, 2, 2)
    assert sorted(made.task_ids) == [task.id for task in tasks]
    assert len({task.files["src/shop.py"] for task in tasks} - {SOURCE}) == 10
    for task in tasks:
        assert (task.solution, task.must_pass) == ({"src/shop.py": SOURCE}, RELIABLE)
        assert task.git
        assert "return not a" in task.files["src/shop.py"]
    assert len(list((folder / "out").rglob("shop.py"))) == 1


@pytest.mark.sandbox
def test_the_prompt_gives_the_symptom_and_not_the_fix(generated):
    tasks = load_tasks(generated[0] / "out")
    task = next(task for task in tasks if "count * 6" in task.files["src/shop.py"])
    assert task.prompt.startswith("`price()` ")
    assert "from shop import price\ncount = 9\ncents = 45\nassert price(count) == cents\n" in task.prompt
    assert "I expected `45`, but I get `54`." in task.prompt
    assert "failed even before" in task.prompt
    for task in tasks:
        assert not any(
            word in task.prompt for word in ("src/", "count *", "count >", task.metadata["mutation"])
        )
    assert check_tasks([task], repeats=1)[0].problems == []


@pytest.mark.sandbox
def test_the_seed_alone_decides_the_tasks_and_a_run_resumes(generated, tmp_path, one_baseline_run):
    folder, made = generated
    first = generate_tasks(folder / "shop", tmp_path, count=2, concurrency=1)
    assert first.task_ids == made.task_ids[:2]
    written = tmp_path / first.task_ids[0] / "task.toml"
    assert written.read_text() == (folder / "out" / first.task_ids[0] / "task.toml").read_text()

    shutil.copytree(folder / "out", tmp_path, dirs_exist_ok=True)
    written.write_text(written.read_text() + "# mine\n")
    other = generate_tasks(folder / "shop", tmp_path, count=10, seed=1)
    assert other.task_ids != made.task_ids
    assert sorted(other.task_ids) == sorted(made.task_ids)
    assert written.read_text().endswith("# mine\n")


@pytest.mark.slow
@pytest.mark.sandbox
def test_a_test_that_does_not_pass_every_time_decides_nothing(tmp_path):
    # Some of these pass in most runs. The odds that one passes in all five are under 1 in 250,000.
    coins = "import os, pytest\n@pytest.mark.parametrize('n', range(40))\ndef test_coin(n):\n"
    lay_down(tmp_path / "shop", FILES | {"tests/test_coin.py": coins + "    assert os.urandom(1)[0] < 10\n"})
    generate_tasks(tmp_path / "shop", tmp_path / "out", count=1)
    assert load_tasks(tmp_path / "out")[0].must_pass == RELIABLE


@pytest.mark.sandbox
def test_code_that_no_test_reaches_is_given_up(tmp_path, monkeypatch, one_baseline_run):
    monkeypatch.setattr(generator, "_MAX_UNNOTICED", 2)
    lay_down(tmp_path / "shop", FILES | {"src/copy.py": SOURCE})
    with pytest.raises(SetupError, match="None of 2 mutations"):
        generate_tasks(tmp_path / "shop", tmp_path / "out", only=["copy.py"])


@pytest.mark.sandbox
def test_a_suite_that_cannot_run_is_refused_with_its_output(tmp_path):
    lay_down(tmp_path / "shop", FILES | {"conftest.py": "import absent_library"})
    with pytest.raises(SetupError, match=r"(?s)no test passes.*absent_library"):
        generate_tasks(tmp_path / "shop", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"count": 0}, "at least 1"),
        ({"concurrency": 0}, "concurrency must be from 1 to 256, not 0"),
        ({"concurrency": 257}, "concurrency must be from 1 to 256, not 257"),
        ({"only": ["tests/"]}, "no UTF-8 Python file that matches tests/"),
        ({"test_command": "make test"}, "must start pytest"),
        ({"out": "shop"}, "folder of their own"),
    ],
)
def test_bad_settings_are_refused_before_any_test_runs(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=cause):
        generate_tasks(lay_down(tmp_path / "shop"), **{"out": "out"} | arguments)


@pytest.mark.slow
@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("folder", "settings"),
    [("src", {}), ("lib", {"pyproject.toml": "[project]\n"}), ("src", {"pyproject.toml": "[tool.pytest]\n"})],
)
def test_source_in_a_folder_needs_no_pytest_settings(tmp_path, one_baseline_run, folder, settings):
    files = {f"{folder}/shop/__init__.py": SOURCE, "tests/test_shop.py": FILES["tests/test_shop.py"]}
    generate_tasks(lay_down(tmp_path / "shop", files | settings), tmp_path / "out", count=1)
    [task] = load_tasks(tmp_path / "out")
    assert (task.must_pass, list(task.solution)) == (RELIABLE, [f"{folder}/shop/__init__.py"])


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("sleep", "steps", "limits"), [(0, (30.0, 90.0), (600, 100)), (1.5, (0.3, 90.0), (1800, 300))]
)
def test_limits_follow_the_suites_own_time_and_not_the_wall_clock(
    tmp_path, monkeypatch, one_baseline_run, sleep, steps, limits
):
    wall_clock = SimpleNamespace(monotonic=itertools.count(step=500).__next__)
    monkeypatch.setattr(baseline, "time", wall_clock)
    monkeypatch.setattr(baseline, "_SUITE_SECONDS", steps)
    lay_down(tmp_path, FILES | {"conftest.py": f"import time\ntime.sleep({sleep})"})
    untouched, _ = baseline.repository_task(tmp_path, None, None, None, SandboxConfig())
    base, _ = baseline.measure_baseline(untouched, SandboxConfig())
    assert (base.test_timeout, base.case_timeout) == limits
