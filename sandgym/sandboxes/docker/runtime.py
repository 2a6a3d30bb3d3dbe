"""A read-only volume with a Python and a bash that need nothing from the image, not even a C library."""

import hashlib

from docker.types import Mount

from sandgym.records import SetupError
from sandgym.sandboxes.docker import image
from sandgym.sandboxes.docker.engine import ENGINE_ERRORS, Engine
from sandgym.sandboxes.locks import build_lock

FOLDER = "/.sandgym"
_LOADER = [f"{FOLDER}/lib/loader", "--library-path", f"{FOLDER}/lib"]
PYTHON = [*_LOADER, f"{FOLDER}/bin/python3"]
BASH = [*_LOADER, "--argv0", "bash", f"{FOLDER}/bin/bash"]

FILL = r"""
set -eu
cd /volume
test -e complete && exit
mkdir -p bin lib
cp -L /usr/bin/python3 /bin/bash bin/
cp -a /usr/lib/python3.* lib/
rm -rf lib/python3.*/test lib/python3.*/config-* lib/python3.*/ensurepip lib/python3.*/lib2to3
ldd bin/* lib/python3.*/lib-dynload/_{ctypes,json}.* | grep -o '/[^ ]*\.so[^ ]* ' | sort -u |
    xargs cp -L -t lib
mv lib/ld-* lib/loader
touch complete
"""


def name() -> str:
    """A name that changes whenever the content would."""
    return f"sandgym-runtime-{hashlib.sha256((image.default_tag() + FILL).encode()).hexdigest()[:12]}"


def ensure(engine: Engine) -> str:
    """The volume's name. It is filled from the default image on first use."""
    source = image.ensure(engine, None)["Id"]
    volume = name()
    api = engine.api
    with build_lock(volume):
        try:
            container = api.create_container(
                source,
                ["bash", "-c", FILL],
                labels=engine.labels(),
                network_disabled=True,
                use_config_proxy=False,
                host_config=api.create_host_config(mounts=[Mount("/volume", volume)], network_mode="none"),
            )["Id"]
            try:
                api.start(container)
                if api.wait(container, timeout=300)["StatusCode"]:
                    output = api.logs(container, tail=5).decode(errors="replace")
                    raise SetupError(f"The volume {volume} could not be filled: {output}")
            finally:
                engine.remove(container)
        except ENGINE_ERRORS as error:
            raise SetupError(f"The volume {volume} could not be filled: {error}") from error
    return volume
