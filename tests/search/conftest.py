import pytest

from gpformula.search.local_search import LocalSearch


@pytest.fixture
def no_first_guess(monkeypatch):
    """Good first guesses would hide a bound that prunes too much."""
    monkeypatch.setattr(LocalSearch, "first_guess", lambda self, floor: self.layout.required)
