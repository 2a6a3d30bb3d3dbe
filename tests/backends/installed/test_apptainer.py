"""Where Apptainer gets its images, and what it keeps of a cluster's settings."""

import hashlib
import http.server
import json
import os
import shutil
import subprocess
import tarfile
import threading

import pytest

from sandgym import CodingTask, SandboxConfig, Workspace, open_sandbox
from sandgym.records import SetupError
from sandgym.sandboxes import describe
from sandgym.sandboxes.apptainer import images
from sandgym.sandboxes.docker import archives, engine, image

OCI = "application/vnd.oci.image"


@pytest.fixture(autouse=True)
def _no_engine(monkeypatch):
    monkeypatch.setattr(engine, "has_podman", lambda: False)


@pytest.fixture
def folder(tmp_path):
    """The default image's files, without Python, and with a file of its own."""
    copy = tmp_path / "a, b"
    subprocess.run(["cp", "-al", images.ensure(None).folder, copy], check=True)
    (copy / "usr/bin/python3").unlink()
    (copy / "mine").write_text("yes\n")
    return copy


def output_in(name, command):
    with open_sandbox(SandboxConfig("apptainer", image=str(name), reuse=False)) as box:
        return box.run(command).output


def test_a_folder_a_sif_file_and_a_saved_name_all_run_without_a_python(folder, tmp_path, monkeypatch):
    sif = tmp_path / "team_tool_1.sif"
    subprocess.run(["apptainer", "-q", "build", "--mksquashfs-args=-noD -noF", sif, folder], check=True)
    monkeypatch.setenv("SANDGYM_IMAGES", str(tmp_path))
    for name in (folder, sif, "team/tool:1"):
        assert output_in(name, "cat /mine; command -v python3") == "yes\n"
    assert images.ensure(str(sif)) == images.ensure("team/tool:1")


@pytest.fixture
def registry():
    """The address of the default image in a registry on loopback, and the paths that it was asked for."""
    blobs, asked = {}, []

    def described(data, kind):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        blobs[digest] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(data)}

    with tarfile.open(archives.saved(image.default_tag())) as tar:
        [entry] = json.load(tar.extractfile("manifest.json"))
        config = described(tar.extractfile(entry["Config"]).read(), "config.v1+json")
        layers = [described(tar.extractfile(name).read(), "layer.v1.tar") for name in entry["Layers"]]
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": config,
        "layers": layers,
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = blobs.get(self.path.rpartition("/")[2]) or json.dumps(manifest).encode()
            self.send_response(404 if "missing" in self.path else 200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", f"sha256:{hashlib.sha256(body).hexdigest()}")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_a_name_is_pulled_once(registry, monkeypatch):
    address, asked = registry
    monkeypatch.setenv("APPTAINER_NO_HTTPS", "true")
    assert output_in(f"{address}/tool:1", "whoami") == "agent\n"
    requests = len(asked)
    assert output_in(f"docker://{address}/tool:1", "whoami") == "agent\n"
    assert len(asked) == requests > 0
    with pytest.raises(SetupError, match=r"(?s)could not unpack.*sandgym image save"):
        output_in(f"{address}/missing:1", "true")


def test_with_no_engine_it_builds_the_default_image_itself(registry, tmp_path, monkeypatch):
    """The base is the default image again, so the recipe first removes the user that it is about to add."""
    recipe = shutil.copytree(image.recipe(), tmp_path / "recipe")
    (recipe / "Dockerfile").write_text(f"FROM {registry[0]}/base:1\n")
    (recipe / "packages.txt").write_text("git\nhello\n")
    configure = (recipe / "configure.sh").read_text()
    undo = "userdel agent\nrm -r /home/agent /usr/lib/locale/locale-archive"
    (recipe / "configure.sh").write_text(f"{undo}\n{configure}")
    monkeypatch.setattr(image, "recipe", lambda: recipe)
    monkeypatch.setattr(image, "default_tag", lambda: "sandgym:built-here")
    monkeypatch.setenv("APPTAINER_NO_HTTPS", "true")
    with open_sandbox(SandboxConfig("apptainer", reuse=False)) as box:
        assert box.run("hello; whoami").output == "Hello, world!\nagent\n"


def test_what_needs_an_engine_says_how_to_bring_it():
    task = CodingTask(id="t", image_files={"Dockerfile": "FROM scratch"})
    with pytest.raises(SetupError, match=r"no image sandgym-task:.*sandgym image save --tasks"):
        Workspace(task, "apptainer")


def test_a_clusters_mounts_and_variables_stay_outside(tmp_path, monkeypatch):
    (tmp_path / "solution").touch()
    for name in ("APPTAINER_BIND", "SINGULARITY_BINDPATH"):
        monkeypatch.setenv(name, f"{tmp_path}:/mnt")
    monkeypatch.setenv("APPTAINERENV_KEY", "secret")
    look = (
        f"ls -A /mnt /sys {os.environ['HOME']} /.stage 2>/dev/null; env | grep -ciE 'secret|apptainer|singul'"
    )
    assert output_in(image.default_tag(), look) == "/mnt:\n\n/sys:\n0\n"
    assert "No space left" in output_in(image.default_tag(), "unshare -U true")


def test_the_network_is_the_hosts_when_it_is_on(registry):
    with open_sandbox(SandboxConfig("apptainer", network=True)) as box:
        assert box.run(f"curl -sf {registry[0]}/v2/ -o /dev/null").exit_code == 0


def test_auto_takes_it_once_it_has_an_image(command, tmp_path):
    for name in ("apptainer", "bwrap"):
        (tmp_path / name).symlink_to(shutil.which(name))
    alone = os.environ | {"PATH": str(tmp_path)}
    describe("apptainer")
    assert command("image", "build", "--sandbox", "auto", env=alone).stdout.endswith("for apptainer.\n")
    del alone["SANDGYM_IMAGES"]
    assert "bubblewrap needs no image" in command("image", "build", "--sandbox", "auto", env=alone).stderr
