import os

import hypothesis
import jax
import matplotlib
import pytest

from tests.support import force_accelerator_loop

if os.environ.get("LOOP") == "accelerator":
    force_accelerator_loop(setattr)

matplotlib.use("agg")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=15, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def freed_memory():
    yield
    jax.clear_caches()


@pytest.fixture
def float32_products():
    """For comparing two forms of a network. A GPU would round each to TF32; a CPU never does."""
    with jax.default_matmul_precision("highest"):
        yield
