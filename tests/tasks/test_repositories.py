import io
import shutil
import tarfile

import pytest

from sandgym.records import SetupError
from sandgym.tasks.generate import repositories
from sandgym.tasks.generate.pytest_setup import guess_test_command, missing_settings
from sandgym.tasks.generate.repositories import read_repository, repository_name
from tests.tasks.toy_repository import lay_down


def test_a_checkout_is_read_without_copies_of_its_source_or_its_secrets(tmp_path):
    kept = {".gitignore": "*.log\nout/\n", "app/a.py": "", "app/.gitignore": "/local.py\n!keep.log\n"}
    kept |= {"app/keep.log": "", "local.py": "", "app/build/b.py": ""}
    dropped = [".git/HEAD", "a.log", "app/out/c.py", "app/local.py", "build/lib/app/a.py", ".env"]
    dropped += ["env/pyvenv.cfg", "env/lib/app/a.py", "tasks/app-base/workspace/app/a.py"]
    ours = {"tasks/app-base/base.toml": "format = 1", "tasks/app-1/task.toml": "format = 1"}
    lay_down(tmp_path, kept | dict.fromkeys(dropped, "") | ours)
    assert read_repository(tmp_path).files == kept


@pytest.mark.parametrize("packing", ["gztar", "zip", "xztar"])
def test_a_source_distribution_keeps_its_generated_files(tmp_path, packing):
    files = {".gitignore": "_version.py", "_version.py": "v = 1"}
    lay_down(tmp_path / "app-1.0", files)
    archive = tmp_path / shutil.make_archive(str(tmp_path / "app-1.0"), packing, tmp_path, "app-1.0")
    assert read_repository(archive).files == files
    assert repository_name(archive) == "app-1.0"


def test_an_archive_cannot_write_outside_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../outside"), io.BytesIO())
    with pytest.raises(SetupError, match="outside"):
        read_repository(tmp_path / "bad.tar")
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize("packing", ["gztar", "zip"])
def test_an_archive_that_unpacks_too_large_is_refused(tmp_path, monkeypatch, packing):
    monkeypatch.setattr(repositories, "MAX_BYTES", 1000)
    lay_down(tmp_path / "app", {"big": "0" * 1001})
    with pytest.raises(SetupError, match="over the limit"):
        read_repository(tmp_path / shutil.make_archive(str(tmp_path / "app"), packing, tmp_path, "app"))


def test_what_is_no_repository_is_named(tmp_path):
    with pytest.raises(SetupError, match="no folder or archive"):
        read_repository(tmp_path / "absent")
    (tmp_path / "app.py").write_text("x = 1")
    with pytest.raises(SetupError, match="not a valid tar or zip"):
        read_repository(tmp_path / "app.py")


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"app.py": ""}, ""),
        ({"src/app/a.py": ""}, " -o pythonpath=src"),
        ({"src/__init__.py": ""}, ""),
        ({"src/__init__.py": "", "src/app.py": "", "test_a.py": "import app"}, " -o pythonpath=src"),
        ({"lib/app/a.py": "", "test_a.py": "from app.a import b"}, " -o pythonpath=lib"),
        ({"api/src/app.py": "", "api/tests/test_a.py": "import app"}, " -o pythonpath=api/src"),
        (
            {
                "app/__init__.py": "",
                "app/lib/json.py": "",
                "lib/app.py": "",
                "test_a.py": "import app\nimport json",
            },
            "",
        ),
        ({"src/a.py": "", "pytest.ini": "[pytest]\npythonpath = src"}, ""),
        ({"src/a.py": "", "tox.ini": "[pytest]\npythonpath = lib"}, " -o 'pythonpath=src lib'"),
        ({"setup.cfg": "[tool:pytest]\naddopts = -ra"}, ""),
        ({"setup.cfg": "[tool:pytest]\naddopts = --cov app -n 2 -ra\n  --no-cov-on-fail"}, " -o addopts=-ra"),
        (
            {"pyproject.toml": '[tool.pytest.ini_options]\naddopts = ["--cov=a", "tests"]'},
            " -o addopts=tests",
        ),
        ({"pyproject.toml": "tool = 1", "tox.ini": "broken"}, ""),
    ],
)
def test_the_test_command_fits_the_layout_and_needs_no_plugin(files, options):
    assert guess_test_command(files) == "python -m pytest -q" + options


@pytest.mark.parametrize(
    "files", [{"app.py": ""}, {"src/a.py": "", "pytest.ini": ""}, {"src/a.py": "", "tox.ini": "[pytest]"}]
)
def test_no_settings_are_added_where_none_are_needed(files):
    assert missing_settings(files) == {}
