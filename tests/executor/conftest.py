import pytest

from tests.executor.lab import Lab
from tests.service.running import embedded, embedded_service, service  # noqa: F401


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    with embedded(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def lab(shared_service, tmp_path, prefix):
    """A pool of its own, on a service that other tests use too."""
    with Lab(shared_service, tmp_path, pool=prefix) as lab:
        yield lab.configure()
