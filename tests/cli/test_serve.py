import pytest

from sandgym.cli.main import main
from sandgym.serving.listening import bind
from tests.serving.servers import SHOP


@pytest.fixture
def refusal(capsys, monkeypatch, tmp_path):
    monkeypatch.delenv("SANDGYM_SERVE_TOKEN", raising=False)
    monkeypatch.setattr("sandgym.cli.serve._log_to_stderr", lambda: None)

    def refused(*options):
        with pytest.raises(SystemExit, match="2"):
            main(["serve", SHOP, "--out", str(tmp_path / "run"), *map(str, options)])
        printed = capsys.readouterr()
        assert printed.out == ""
        return printed.err

    return refused


@pytest.mark.parametrize("protocol", ["mcp-http", "openenv"])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_any_address_but_loopback_needs_a_token(protocol, host, refusal, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It went on to bind."))
    assert "needs a token" in refusal("--protocol", protocol, "--host", host)


def test_a_short_token_is_refused(refusal, monkeypatch):
    monkeypatch.setenv("SANDGYM_SERVE_TOKEN", "1234")
    assert "16 or more" in refusal("--protocol", "mcp-http")


def test_a_port_in_use_is_named(refusal):
    with bind("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in refusal("--protocol", "openenv", "--port", port)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--task", "kiwi"], "no task 'kiwi'"),
        (["--set", "token_budget=100"], "cannot see a model's tokens"),
        (["--idle-timeout", "nan"], "--idle-timeout"),
        (["--set", 'allowed_tools=["kiwi"]'], "allowed_tools names 'kiwi'"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_serving(options, cause, refusal):
    assert cause in refusal(*options)
