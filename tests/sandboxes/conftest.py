import pytest

from sandgym.sandboxes import open_sandbox


@pytest.fixture(params=["docker", "bubblewrap"])
def backend(request):
    return request.param


@pytest.fixture
def box(backend):
    with open_sandbox(backend) as sandbox:
        yield sandbox
