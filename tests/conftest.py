import pytest
from expected_failures import EXPECTED_FAILURES
from hypothesis import settings

from softhull import _core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(params=_core.levels())
def level(request):
    """Runs a test once on each build of the core that this CPU has."""
    former = _core.level()
    _core.set_level(request.param)
    yield request.param
    _core.set_level(former)


@pytest.fixture
def global_random_seed():
    """scikit-learn's tests ask for this."""
    return 42


def pytest_configure(config):
    config.addinivalue_line("markers", "thread_unsafe: set by scikit-learn's tests")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name == "test_sklearn_suites.py":
            reason = EXPECTED_FAILURES.get(item.name) or EXPECTED_FAILURES.get(item.originalname)
            if reason:
                item.add_marker(pytest.mark.xfail(reason=reason))
