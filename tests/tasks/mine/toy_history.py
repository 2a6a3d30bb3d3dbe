"""A small project with a history, for the miner."""

import os
import subprocess

from tests.tasks.toy_repository import lay_down

PRICES = "def price(count):\n    return count * 5\n"
TESTS = """\
import unittest

from shop import price


class PriceTest(unittest.TestCase):
    def test_price(self):
        self.assertEqual(price(1), 5)
"""
START = {
    "shop.py": PRICES,
    "report.py": "TITLE = 'Sales'\n",
    "CHANGES.md": "# Changes\n\n- First release.\n",
    "tests/test_shop.py": TESTS,
    "tests/test_report.py": "import report\n\n\ndef test_title():\n    assert report.TITLE\n",
}


def git(folder, *arguments, day=1):
    date = f"2024-01-{day:02}T12:00:00+01:00"
    variables = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    command = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
    done = subprocess.run(command, env=os.environ | variables, check=True, capture_output=True, text=True)
    return done.stdout.strip()


class Repository:
    def __init__(self, folder, files=START):
        self.folder, self.day = folder, 0
        folder.mkdir()
        git(folder, "init", "-q", "-b", "main")
        self.commit("Start", files)

    def read(self, path):
        return (self.folder / path).read_text()

    def commit(self, subject, files):
        self.day += 1
        lay_down(self.folder, files)
        git(self.folder, "add", "-A")
        git(self.folder, "commit", "-qm", subject, day=self.day)
        return git(self.folder, "rev-parse", "HEAD")

    def append(self, subject, additions):
        old = {path: self.read(path) if (self.folder / path).exists() else "" for path in additions}
        return self.commit(subject, {path: old[path] + text for path, text in additions.items()})

    def add_multiple(self, factor):
        """A commit that adds a function, and a test whose file imports it by name."""
        code = f"\n\ndef times{factor}(x):\n    return x * {factor}\n"
        test = f"\n\ndef test_times{factor}():\n    assert times{factor}(1001) == {1001 * factor}\n"
        tests = f"from shop import times{factor}\n{self.read('tests/test_shop.py')}{test}"
        return self.commit(
            f"Times {factor}", {"shop.py": self.read("shop.py") + code, "tests/test_shop.py": tests}
        )
