from sandgym.records import File
from sandgym.tasks.mine.candidates import stretches
from sandgym.tasks.mine.history import Commit, History
from tests.tasks.mine.toy_history import Repository, git


def shas(history, stages=1, seed=0, since=""):
    return [[commit.sha for commit in stretch] for stretch in stretches(history, stages, seed, since)]


def line_of(length):
    paths = ["a.py", "test_a.py"]
    return [Commit(str(n), [str(n + 1)], "2024-01-01", str(n), "Fix", paths) for n in range(length)]


def test_the_seed_shuffles_neighbours_and_old_commits_come_last():
    order = [int(sha) for [sha] in shas(line_of(120))]
    assert sorted(order[:50]) == list(range(50)) != order[:50]
    assert sorted(order) == list(range(120))
    assert shas(line_of(120)) != shas(line_of(120), seed=1)


def test_chains_share_no_commit_and_run_from_old_to_new():
    assert sorted(shas(line_of(9), stages=2)) == [list("210"), list("876543")]


def test_a_merge_counts_only_if_its_branch_has_no_candidate(tmp_path):
    shop = Repository(tmp_path / "shop")

    def merge(branch):
        git(shop.folder, "checkout", "main")
        git(shop.folder, "merge", "--no-ff", "-m", branch, branch, day=shop.day)
        return git(shop.folder, "rev-parse", "HEAD")

    git(shop.folder, "checkout", "-b", "together")
    together = shop.add_multiple(2)
    first_merge = merge("together")
    git(shop.folder, "checkout", "-b", "apart")
    shop.append("Test", {"tests/test_shop.py": "# More.\n"})
    shop.append("Code", {"shop.py": "# More.\n"})
    second_merge = merge("apart")
    shop.append("Example", {"examples/use.py": "1\n", "tests/test_shop.py": "# More.\n"})
    commits = History(shop.folder).commits()
    assert sorted(shas(commits)) == sorted([[together], [second_merge]])
    assert shas(commits, stages=2) == [[first_merge, second_merge]]
    assert shas(commits, since="2024-01-03") == [[second_merge]]


def test_files_are_read_as_committed_whatever_the_settings(tmp_path, monkeypatch):
    shop = Repository(tmp_path / "shop", {".env": "KEY=1", "é a.txt": "$Id$\n", "run": ""})
    (shop.folder / "run").chmod(0o755)
    (shop.folder / "link").symlink_to("run")
    shop.commit("Sübject\n\nBody", {".gitattributes": "*.txt export-ignore ident eol=crlf\n"})
    git(shop.folder, "config", "i18n.logOutputEncoding", "latin1")
    git(shop.folder, "config", "color.ui", "always")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    history = History(shop.folder)
    [commit] = history.commits()
    assert (commit.subject, commit.paths) == ("Sübject", [".gitattributes", "link", "run"])
    files = history.files(history.head, {".env", "é a.txt", "run", "link"})
    assert files == {
        "é a.txt": File(b"$Id$\n"),
        "run": File(b"", "executable"),
        "link": File(b"run", "symlink"),
    }
