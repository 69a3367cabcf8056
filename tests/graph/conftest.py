import pytest

from stridewise.graph import Scope


@pytest.fixture
def root():
    return Scope.new_root_scope()
