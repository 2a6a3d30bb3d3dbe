"""`sandgym image build --for`, with the real uv and engine, and a package index on loopback."""

import functools
import http.server
import importlib.metadata
import io
import json
import os
import platform
import threading
import uuid
import zipfile

import pytest

from sandgym.records import CodingTask
from sandgym.sandboxes import SandboxConfig, Workspace, open_sandbox
from sandgym.sandboxes.docker.engine import engine
from sandgym.sandboxes.docker.image import labels_of
from sandgym.tasks.generate.repositories import read_repository
from sandgym.tasks.leaks import find_leaks
from sandgym.tasks.projects import project_settings
from tests.images import remove_labelled

pytestmark = pytest.mark.sandbox
slow = functools.partial(pytest.param, marks=pytest.mark.slow)

FIXED = "".join(f"def price_{number}(net):\n    return net + {number}\n\n\n" for number in range(8))


def write_wheel(index, name, version, files, requires=(), tag="py3-none-any"):
    record = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        **{path.replace("RECORD_FOLDER", record): data for path, data in files.items()},
        f"{record}/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{record}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{record}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{record}/RECORD"])
    (index / name).mkdir(exist_ok=True)
    with zipfile.ZipFile(index / name / f"{name}-{version}-{tag}.whl", "w") as wheel:
        for path, data in files.items():
            wheel.writestr(path, data)


def repack(index, name, requires=()):
    """A wheel of a package that is installed here."""
    installed = importlib.metadata.distribution(name)
    sources = [path for path in installed.files if path.suffix == ".py"]
    write_wheel(index, name, installed.version, {str(path): path.read_binary() for path in sources}, requires)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for name in ("pluggy", "iniconfig", "packaging", "pygments"):
        repack(folder, name)
    repack(folder, "pytest", ["pluggy", "iniconfig", "packaging", "pygments"])
    machine = platform.machine()
    for tag in (
        f"cp311-cp311-manylinux_2_17_{machine}",
        f"cp312-cp312-manylinux_2_17_{machine}",
        "cp311-cp311-win_amd64",
    ):
        write_wheel(folder, "native", "1.0", {"native.py": f"TAG = {tag[:21]!r}"}, tag=tag)
    write_wheel(folder, "native", "2.0", {"native.py": ""}, tag=f"cp311-cp311-manylinux_2_39_{machine}")
    for version in ("1.0", "2.0"):
        files = {
            "helper.py": "def main():\n    print('helped')\n",
            "RECORD_FOLDER/entry_points.txt": "[console_scripts]\nhelper = helper:main\n",
        }
        write_wheel(folder, "helper", version, files, ["shop>=9", "fork"])
    write_wheel(folder, "shop", "9.0", {"shop/__init__.py": "", "shop/prices.py": FIXED})
    write_wheel(folder, "fork", "1.0", {"shop/__init__.py": "", "shop/prices.py": FIXED})
    (folder / "ancient").mkdir()
    (folder / "ancient" / "ancient-1.0.tar.gz").write_bytes(b"never opened")
    (folder / "helper" / "helper-0.1.tar.gz").write_bytes(b"never opened")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def build(command, index, tmp_path):
    def run(dependencies, *options, files=(), python=">=3.9"):
        settings = f'name = "shop"\nversion = "1.5"\nrequires-python = "{python}"\n'
        tree = {
            "pyproject.toml": f"[project]\n{settings}dependencies = {dependencies!r}\n",
            "src/shop/__init__.py": "",
            "src/shop/prices.py": FIXED,
            "tests/test_shop.py": "from shop.prices import *\ndef test_shop(): assert price_1(1) == 2\n",
        }
        for path, text in tree.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        for path, text in dict(files).items():
            with open(tmp_path / path, "a") as file:
                file.write(text)
        env = {name: value for name, value in os.environ.items() if not name.startswith(("UV_", "PIP_"))}
        env |= {"PIP_INDEX_URL": index, "no_proxy": "127.0.0.1"}
        return command("image", "build", "--for", tmp_path, *options, env=env, umask=0o077)

    return run


@pytest.mark.slow
def test_the_image_has_what_the_tests_need_and_no_copy_of_the_project(build, base_image, tmp_path):
    base = f"sandgym-test-base:{uuid.uuid4().hex[:12]}"
    site = "/usr/lib/python3/dist-packages"
    plant = f"cd {site}; mkdir shop shop-9.0.dist-info; echo {FIXED!r} >shop/prices.py; touch kept.py"
    dockerfile = io.BytesIO(f"FROM {base_image}\nRUN {plant}".encode())
    list(engine().api.build(fileobj=dockerfile, tag=base, rm=True))
    more = {
        "pyproject.toml": '[project.scripts]\nshop = "shop:main"\n'
        '[dependency-groups]\ntest = ["helper==0.1"]',
        "src/shop/__init__.py": "from importlib.metadata import version\ndef main(): print(version('shop'))",
        "uv.lock": '[[package]]\nname = "helper"\nversion = "1.0"\n'
        '[[package]]\nname = "pytest"\nversion = "0.1"',
        "tests/test_more.py": "import absent.thing\n",
    }
    result = build(["native"], "--base", base, "--json", files=more)
    assert result.returncode == 0, result.stderr
    built = json.loads(result.stdout)
    assert {"native==1.0", "helper==1.0", "fork==1.0"} <= set(built["packages"])
    assert built["tests"] == 1
    assert built["notes"] == [
        "helper==0.1 has no wheel for the image, so another version is taken.",
        "These tests cannot be loaded: tests/test_more.py. "
        "Add the package that has the module absent with --with, as in --with absent.",
    ]
    again = build(["native"], "--base", base, "--json", files=more | {"uv.lock": ""})
    assert json.loads(again.stdout)["image_id"] == built["image_id"]

    files = read_repository(tmp_path).files
    broken = files | {"src/shop/prices.py": FIXED.replace("+ 1", "- 1")}
    task = CodingTask(id="t", files=broken, solution={"src/shop/prices.py": FIXED})
    task = project_settings(tmp_path, files, SandboxConfig("docker")).apply(task)
    assert task.image == built["image"]
    with Workspace(task, "docker") as workspace:
        assert find_leaks(workspace) == []
        run = workspace.sandbox.run
        assert run("find /opt /usr/lib -path '*/shop/*' -o -name 'shop-9*'").output == ""
        assert run("cd /tmp; shop; helper; cd - >/dev/null").output == "1.5\nhelped\n"
        assert run("python -c 'import kept, native; print(native.TAG)'").output == "cp311-cp311-manylinux\n"
        assert "assert 0 == 2" in run("python -m pytest tests/test_shop.py").output


@pytest.mark.parametrize(
    ("dependencies", "options", "expected"),
    [
        (["absent"], [], ["absent cannot be installed for Python 3.11", "--without absent"]),
        slow(["ancient"], [], ["ancient cannot be installed", "--from-source ancient"]),
        slow(["helper==1.0", "helper==2.0"], [], ["requirements of shop conflict", "helper==1.0", "--with"]),
        slow(["native"], ["--with", "Shop"], ["names the project"]),
    ],
)
def test_a_failure_names_the_package_and_the_remedy(build, dependencies, options, expected):
    result = build(dependencies, *options)
    assert result.returncode == 2
    assert [part for part in expected if part not in result.stderr] == [], result.stderr


@pytest.mark.slow
def test_another_python_is_asked_for(build):
    assert "requires Python >=3.13, and sandgym:" in build(["native"], python=">=3.13").stderr


@pytest.mark.slow
def test_a_project_that_needs_only_pytest_gets_no_image(build):
    result = build([])
    assert "shop needs only pytest" in result.stdout
    assert "collects 1 test" in result.stdout


@pytest.mark.slow
def test_a_project_that_the_default_image_has_gets_an_image_without_it(build):
    built = json.loads(build([], "--json", files={"src/more_itertools.py": ""}).stdout)
    try:
        with open_sandbox(SandboxConfig("docker", image=built["image"], reuse=False)) as box:
            listed = box.run("ls /usr/lib/python3/dist-packages").output.split()
        assert "attr" in listed
        assert "more_itertools" not in listed
    finally:
        remove_labelled(
            engine().api, f"sandgym.recipe={labels_of(engine(), built['image'])['sandgym.recipe']}"
        )


def test_what_is_no_project_is_refused(command, tmp_path):
    assert "holds no Python files" in command("image", "build", "--for", tmp_path).stderr
    assert "Name the project with --for" in command("image", "build", "--with", "numpy").stderr
