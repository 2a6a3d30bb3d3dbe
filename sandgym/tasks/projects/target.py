"""Asks an image which Python it has, so that the host can choose wheels for it."""

from pydantic import BaseModel, ValidationError

from sandgym.records import SetupError
from sandgym.sandboxes import SandboxConfig, open_sandbox
from sandgym.sandboxes.docker.engine import builder

#: The minor versions of glibc that uv has a name for.
_GLIBC_MINORS = (17, 28, *range(31, 41))

_SCRIPT = """
import json, os, platform, shutil, site, sys
print(json.dumps({
    "executable": sys.executable,
    "version": "%d.%d.%d" % sys.version_info[:3],
    "machine": platform.machine(),
    "glibc": os.confstr("CS_GNU_LIBC_VERSION") if platform.libc_ver()[0] == "glibc" else None,
    "site_folders": [folder for folder in site.getsitepackages() if os.path.isdir(folder)],
    "has_git": bool(shutil.which("git")),
}))
"""


class Target(BaseModel):
    """The Python of the image that a project's image is built on."""

    executable: str
    version: str
    machine: str
    glibc: str | None
    site_folders: list[str]
    has_git: bool

    @property
    def short_version(self) -> str:
        """Such as `3.11`."""
        return self.version.rpartition(".")[0]

    @property
    def platform(self) -> str:
        """uv's name for the newest kind of wheel that runs there."""
        if self.glibc is None:
            return f"{self.machine}-unknown-linux-musl"
        minor = int(self.glibc.split(".")[1])
        newest = max((known for known in _GLIBC_MINORS if known <= minor), default=_GLIBC_MINORS[0])
        return f"{self.machine}-manylinux_2_{newest}"

    def markers(self) -> dict[str, str]:
        """Its answers to those markers of a requirement that differ between images."""
        return {
            "implementation_version": self.version,
            "platform_machine": self.machine,
            "python_full_version": self.version,
            "python_version": self.short_version,
        }


def target_of(image: str) -> Target:
    """What `image` says of its Python."""
    with open_sandbox(SandboxConfig(builder(), image=image, reuse=False)) as box:
        box.write("/tmp/target.py", _SCRIPT)
        result = box.execute('"$(command -v python || command -v python3)" /tmp/target.py')
    try:
        return Target.model_validate_json(result.output.strip().rpartition("\n")[2])
    except ValidationError:
        raise SetupError(
            f"The image {image} has no Python 3 on its PATH. Give --base one that has."
        ) from None
