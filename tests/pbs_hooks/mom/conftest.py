import pytest

from tests.site import SMALL


@pytest.fixture
def three_moms(empty):
    """The small cluster without nodefilter, with its hosts dealt out to three MoMs."""
    empty.server.use_moms(3)
    empty.add(SMALL)
    return empty
