from functools import partial

import pytest

from tests.lanes.workspace.driver import open_lanes


@pytest.fixture(params=["checkout"])
def backend(request):
    return request.param


@pytest.fixture
def opened(repo, backend):
    return partial(open_lanes, repo, backend)
