import os

import pytest
from hypothesis import settings

from orchestrator.demo.server import serving
from tests.repos import Repo
from tests.script import MODEL, Script

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long set of tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: runs only with --long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("needs --long")


@pytest.fixture
def long(request):
    return request.config.getoption("--long")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A home and an environment of the test's own, so that no real key or setting is in play."""
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    for name in list(os.environ):
        if name.startswith(
            ("PI_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_", "DEEPSEEK_", "GEMINI_", "OLLAMA_", "GIT_", "XDG_")
        ) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return home


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def model(monkeypatch):
    script = Script()
    with serving(script) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("PI_MODEL", MODEL)
        script.url = url
        yield script
