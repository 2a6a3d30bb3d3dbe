"""Runs pytest and writes one JSON line an event, so that a run which dies still tells how far it came.

It runs in a task's image, so it keeps to what Python 3.6 and pytest 3.0 have.
"""

import fnmatch
import json
import os
import signal
import sys
from typing import Any

import pytest

WORST_FIRST = ("failed", "error", "skipped", "xfailed", "passed")


def must_fail() -> None:
    raise pytest.fail.Exception("", pytrace=False)


class Recorder:
    def __init__(self, settings: Any) -> None:
        self.settings = settings
        self.report = os.open(settings["report"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.hidden = [os.path.abspath(path) for path in settings["hidden"]]
        self.ignored = {os.path.abspath(path) for path in settings["ignored"]}
        self.outcomes: Any = []
        self.visited: Any = set()
        self.config: Any = None
        self.canary: Any = None

    def emit(self, *event: Any) -> None:
        os.write(self.report, (json.dumps(event) + "\n").encode())

    def name(self, nodeid: str) -> Any:
        return self.config.cwd_relative_nodeid(nodeid).replace("::()::", "::")  # As since pytest 4.

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any, args: Any) -> Any:
        if early_config.pluginmanager.hasplugin("xdist"):
            args.append("-n0")
        result = yield
        if result.excinfo and result.excinfo[0].__name__ == "ConftestImportFailure":
            self.emit("collected", [])
            self.emit("result", "conftest.py", "error")

    def pytest_configure(self, config: Any) -> None:
        self.config = config
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        # Hidden tests run wherever they lie, and whatever their files are called.
        config.getini("python_files").extend(self.hidden)
        roots = [os.path.abspath(argument) for argument in config.args]
        for path in self.hidden:
            folders = os.path.relpath(path).split("/")[:-1]
            reached = any(path == root or path.startswith(root + "/") for root in roots)
            if not reached or any(fnmatch.filter(folders, glob) for glob in config.getini("norecursedirs")):
                config.args.append(path)

    def leaves_out(self, path: str) -> Any:
        if any(hidden == path or hidden.startswith(path + "/") for hidden in self.hidden):
            return False
        return path in self.ignored or None

    if int(pytest.__version__.split(".")[0]) >= 7:

        def pytest_ignore_collect(self, collection_path: Any) -> Any:
            return self.leaves_out(str(collection_path))

    else:

        def pytest_ignore_collect(self, path: Any) -> Any:  # type: ignore[misc]
            return self.leaves_out(str(path))

    def pytest_collectreport(self, report: Any) -> None:
        self.visited.add(os.path.abspath(self.name(report.nodeid).partition("::")[0]))
        if report.failed:
            self.emit("log", str(report.longrepr)[-2000:])
        if not report.passed:
            self.emit("result", self.name(report.nodeid) or ".", "error" if report.failed else "skipped")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: Any) -> Any:
        # Only a collection that ran to its end gets here.
        names = [self.name(item.nodeid) for item in session.items]
        self.visited.update(os.path.abspath(name.partition("::")[0]) for name in names)
        self.emit(
            "collected", names + [os.path.relpath(path) for path in self.hidden if path not in self.visited]
        )
        if not session.items:
            yield
            return
        self.add_canary(session)
        result = yield
        if not result.excinfo:
            os._exit(0)  # Summaries and clean-up take longer than a small suite.

    def add_canary(self, session: Any) -> None:
        """One more test, which always fails. If it passes, the code under test has patched pytest."""
        last = session.items[-1]
        if isinstance(last, pytest.Function) and hasattr(pytest.Function, "from_parent"):
            module = last.getparent(pytest.Module)
            if module is not None:
                name = "test_" + os.urandom(4).hex()
                self.canary = pytest.Function.from_parent(module, name=name, callobj=must_fail)
                session.items.append(self.canary)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Any:
        result = yield
        if result.excinfo:
            return
        outcome = min(self.outcomes, key=WORST_FIRST.index, default="missing")
        self.outcomes = []
        if item is not self.canary:
            self.emit("result", self.name(item.nodeid), outcome)
        elif outcome == "passed":
            self.emit("forged")

    def pytest_runtest_logstart(self) -> None:
        self.outcomes = []
        # SIGPROF ends the process by default, even inside a loop written in C.
        signal.setitimer(signal.ITIMER_PROF, self.settings["case_timeout"] or 0)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and report.when == "call":
            self.outcomes.append("failed")
        elif report.failed:
            self.outcomes.append("error")
            self.emit("log", str(report.longrepr)[-500:])
        elif hasattr(report, "context"):
            pass  # A subtest counts only by failing.
        elif report.skipped:
            self.outcomes.append("xfailed" if hasattr(report, "wasxfail") else "skipped")
        elif report.passed and report.when == "call":
            self.outcomes.append("passed")


def main(settings: Any, arguments: Any) -> None:
    # The workspace joins the import path only now, so that nothing in it can stand in for pytest.
    if settings["import_from_cwd"]:
        sys.path.insert(0, os.getcwd())
    # pytest would run nothing for the sake of one file that is not there. Its tests are missing either way.
    absent = {path for path in settings["files"] if not os.path.exists(path)}
    arguments = [argument for argument in arguments if argument not in absent]
    os.environ.setdefault("PWD", os.getcwd())  # As a shell would have.
    sys.argv = ["pytest", *arguments]
    pytest.main(arguments, plugins=[Recorder(settings)])
