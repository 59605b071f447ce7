import shutil

import pytest

from tests.bundle.build import build


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Each family's healthy bundle, compiled once."""
    root, families = tmp_path_factory.mktemp("bundles"), {"source": None, "cpu": False, "npu": True}

    def built(family):
        return root / family if (root / family).exists() else build(root / family, on_npu=families[family])

    return built


@pytest.fixture
def copy_of(built, workdir):
    """A bundle to change, in the folder `llm`."""
    return lambda family: shutil.copytree(built(family), "llm")
