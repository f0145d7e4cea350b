from functools import cache, partial

import pytest

from lanes.git.repository import Repository
from lanes.workspace import describe
from oplog import Sandbox
from tests.lanes.workspace.driver import open_lanes
from tests.repos import Repo


@pytest.fixture(scope="session")
def refusal(tmp_path_factory):
    @cache
    def ask(backend):
        repository = Repository.discover(Repo(tmp_path_factory.mktemp("probe")).root)
        found = describe(repository, Sandbox(backend=backend))
        return found.refusal and f"{found.refusal} {found.advice}"

    return ask


@pytest.fixture(params=["checkout", "overlay"])
def backend(request, home, refusal):
    if reason := refusal(request.param):
        pytest.skip(reason)
    return request.param


@pytest.fixture
def opened(repo, backend):
    return partial(open_lanes, repo, backend)
