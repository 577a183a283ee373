import pytest

from gpformula.search.local_search import LocalSearch


@pytest.fixture
def no_first_guess(monkeypatch):
    """Good first guesses would hide a bound that prunes too much."""
    monkeypatch.setattr(LocalSearch, "first_guess", lambda self, floor: self.layout.required)


@pytest.fixture(autouse=True)
def as_the_oracle_fits(plain_huber):
    """The search is tested on every row and under the classical covariance, unless a test says otherwise."""
