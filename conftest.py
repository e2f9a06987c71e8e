"""What the tests share with the examples in docstrings: `pytest --doctest-modules jaxrl_fa`.

pytest looks for it above the package, which ships nothing that only tests need.
"""

import gc

import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("agg")
gc.set_threshold(100_000)  # tracing makes many objects, which the collector would often scan


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    """An empty working folder, and no figures left open."""
    monkeypatch.chdir(tmp_path)
    for name in "DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR":
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def doctests_in_a_scratch_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("scratch_folder")
