"""Reading what a project's tests need, from each way of saying it."""

import subprocess
from pathlib import Path

import pytest

from sandgym.records import CodingTask, SetupError
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.tasks.generate.repositories import read_repository
from sandgym.tasks.projects import project_settings
from sandgym.tasks.projects.layout import own_modules, source_folders
from sandgym.tasks.projects.metadata import read_project
from sandgym.tasks.projects.needs import needs_of

CODE = {"shop/__init__.py": "__version__ = '2.1'\n", "tests/test_shop.py": "import shop\n"}
PROJECT = '[project]\nname = "Shop"\n'

#: Each says: lxml to run, freezegun to test, and nothing else that an image needs.
WAYS = {
    "extras": {
        "pyproject.toml": PROJECT
        + """dependencies = ["lxml>=5", "colorama; os_name == 'nt'", "tomli; python_version < '3.11'"]
        [project.optional-dependencies]
        Testing = ["shop[clock]", "pytest-cov", "ruff"]
        clock = ["freezegun", "shop[testing]"]
        docs = ["sphinx"]
        tests-min = ["lxml==5.0"]"""
    },
    "groups": {
        "pyproject.toml": PROJECT
        + """dependencies = ["lxml>=5"]
        [dependency-groups]
        test = [{include-group = "Clock"}]
        clock = ["freezegun"]
        dev = ["numpy"]"""
    },
    "dynamic": {
        "pyproject.toml": PROJECT
        + """dynamic = ["dependencies"]
        [tool.setuptools.dynamic]
        dependencies = {file = "deps.txt"}
        [tool.hatch.envs.test]
        dependencies = ["freezegun"]""",
        "deps.txt": "lxml>=5\n",
    },
    "poetry": {
        "pyproject.toml": """[tool.poetry]
        name = "shop"
        [tool.poetry.dependencies]
        python = "^3.9"
        lxml = [{version = "4.1", python = "<3.9"}, {version = ">= 5", python = ">=3.9"}]
        numpy = {version = "*", optional = true}
        [tool.poetry.group.test.dependencies]
        freezegun = "*" """
    },
    "setup.cfg": {
        "setup.cfg": "[metadata]\nname = shop\n[options]\ninstall_requires =\n  lxml>=5  # parser\n"
        "[options.extras_require]\ntests = file: more.txt\n",
        "more.txt": "freezegun",
    },
    "setup.py": {
        "setup.py": "from setuptools import setup, find_packages\n"
        "from setuptools.command.test import test\nclass Test(test): pass\n"
        "setup(name='shop', packages=find_packages(), install_requires=open('deps').read().split(),\n"
        "      cmdclass={'test': Test}, tests_require=('freezegun',),\n"
        "      extras_require={':python_version<\"3\"': ['enum34']})\n",
        "deps": "lxml>=5\n",
    },
    "requirements": {
        "requirements.txt": "# Ours\n--require-hashes\nlxml>=5 \\\n    --hash=sha256:00\n",
        "requirements/test.txt": "-r ../requirements.txt\n-r test.txt\n-e .\nfreezegun # clock\n",
        "docs/requirements.txt": "not a requirement!\n",
    },
    "tox": {
        "pyproject.toml": PROJECT
        + 'dependencies = ["lxml>=5"]\n[project.optional-dependencies]\nx = ["freezegun"]',
        "tox.ini": "[testenv]\nextras = x\ndeps =\n  py38: mock\n  {env:MORE}\n  coverage\n",
    },
}


def read(files, folder="shop"):
    return read_project(Path(folder), CODE | files, SandboxConfig())


def needs(files, **arguments):
    return needs_of(read(files), CODE | files, **arguments)


def names(requirements):
    return sorted(f"{each.name}{each.specifier}" for each in requirements)


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_listing_requirements_gives_the_same(way):
    found = needs(WAYS[way])
    assert (names(found.required), found.optional, found.essential) == (
        ["freezegun", "lxml>=5"],
        [],
        ["lxml"],
    )
    assert read(WAYS[way]).version == "2.1"


@pytest.mark.parametrize("way", ["extras", "setup.cfg", "requirements", "tox"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_image(way, encoding, tmp_path):
    for path, text in WAYS[way].items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text, encoding, newline="\r\n")
    assert needs(read_repository(tmp_path).files).digest() == needs(WAYS[way]).digest()


@pytest.mark.parametrize(
    ("constraint", "specifier"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0", ">=0,<1"),
        ("^2.0b1", ">=2.0b1,<3"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        ("~=1.2", "~=1.2"),
        ("1.2.*", "==1.2.*"),
        (">= 1.2, < 1.5", ">=1.2,<1.5"),
        ("^1 || ^2", ">=2,<3"),
    ],
)
def test_poetrys_constraints(constraint, specifier):
    [requirement] = read({"pyproject.toml": f'[tool.poetry.dependencies]\nx = "{constraint}"'}).dependencies
    assert requirement.specifier == specifier


def test_what_the_tests_import_is_taken_from_any_list_and_other_lists_by_name():
    files = {
        "pyproject.toml": PROJECT
        + '[project.optional-dependencies]\nyaml = ["PyYAML"]\nfast = ["ujson"]\ndev = ["black", "faker"]',
        "tests/test_yaml.py": "import yaml\n\ndef test():\n    import faker, zoneinfo\n",
    }
    assert names(needs(files).optional) == ["PyYAML", "faker", "tzdata"]
    assert needs(files).essential == ["pyyaml"]
    assert names(needs(files, more=["Fast"]).required) == ["ujson"]
    with pytest.raises(SetupError, match=r"'slow'. There are: dev, fast, yaml"):
        needs(files, more=["slow"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pyproject.toml": "[project"}, "pyproject.toml is not valid TOML"),
        ({"pyproject.toml": PROJECT + 'dependencies = ["lxml >> 5"]'}, "'lxml >> 5' in pyproject.toml"),
        ({"pyproject.toml": '[dependency-groups]\na = [{include-group = "a"}]'}, "group a cannot include a"),
        ({"setup.cfg": "name = shop"}, "setup.cfg cannot be read"),
        ({"requirements.txt": "git+https://example.invalid/x.git"}, "names no package"),
    ],
)
def test_bad_metadata_is_named(files, message):
    with pytest.raises(SetupError, match=message):
        read(files)


@pytest.mark.sandbox
def test_setup_py_runs_in_a_sandbox_and_its_failure_is_noted(tmp_path):
    script = f"open({str(tmp_path / 'ran')!r}, 'w')"
    project = read({"setup.py": script, "requirements.txt": "lxml"})
    assert not (tmp_path / "ran").exists()
    assert "setup.py did not run (FileNotFoundError" in project.notes[0]
    assert names(project.dependencies) == ["lxml"]


@pytest.mark.parametrize(
    ("files", "folders", "modules"),
    [
        (["shop/__init__.py", "one.py", "setup.py", "docs/conf.py", "tests/a.py"], [], {"shop", "one.py"}),
        (["src/shop/__init__.py", "src/shop/a/b.py", "noxfile.py"], ["src"], {"shop"}),
        (["src/space/shop/__init__.py"], ["src"], {"space/shop"}),
        (["code/shop/__init__.py", "pyproject.toml"], ["code"], {"shop"}),
    ],
)
def test_layouts(files, folders, modules):
    tree = dict.fromkeys(files, '[tool.setuptools.packages.find]\nwhere = ["code"]')
    assert (source_folders(tree), own_modules(tree)) == (folders, modules)


@pytest.mark.sandbox
@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
def test_a_project_that_needs_only_pytest_reads_its_own_version_with_no_image(backend, tmp_path):
    files = {
        "pyproject.toml": PROJECT + '[tool.setuptools_scm]\nversion_file = "src/shop/_version.py"',
        "src/shop/__init__.py": "from importlib.metadata import version\nfrom ._version import __version__\n",
    }
    git = "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a && git tag v3.4"
    subprocess.run(git, shell=True, check=True, cwd=tmp_path)
    settings = project_settings(tmp_path, files, SandboxConfig(backend))
    assert settings.image is None
    with Workspace(settings.apply(CodingTask(id="t", files=files)), backend) as workspace:
        shown = workspace.sandbox.run(
            "cd /; python -c 'import shop; print(shop.version(\"shop\"), shop.__version__)'"
        )
    assert shown.output == "3.4 3.4\n"
    assert settings.env(CODE) == settings.generated_files(CODE) == {}  # A commit from before `src`.


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("backend", "reason"), [("docker", "no image has been built"), ("bubblewrap", "Docker")]
)
def test_a_missing_image_is_named_with_its_command(backend, reason):
    files, config = CODE | WAYS["groups"], SandboxConfig(backend)
    with pytest.raises(SetupError, match=f"need lxml, .*{reason}.*un: sandgym image build --for 'my shop'"):
        project_settings(Path("my shop"), files, config)
    assert project_settings(Path("my shop"), files, config, image="mine:1").image == "mine:1"


@pytest.mark.sandbox
def test_a_task_whose_project_image_is_gone_says_how_to_build_it():
    with pytest.raises(SetupError, match="sandgym image build --for"):
        Workspace(CodingTask(id="t", image="sandgym-project:gone-0"), "docker")
