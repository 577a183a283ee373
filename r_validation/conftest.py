import pytest

from tests.conftest import plain_huber  # noqa: F401


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A comparison with R that did not run has not passed."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report


pytest_make_collect_report = pytest_runtest_makereport
