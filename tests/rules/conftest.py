import pytest

from tools.sweep.simulator import Simulator


@pytest.fixture(scope="session")
def simulator():
    simulator = Simulator()
    yield simulator
    simulator.close()
