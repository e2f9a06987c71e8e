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


# These check many small programs for what they compute, so their time goes to compiling them.
UNOPTIMISED = (
    "test_contract",
    "test_oracles",
    "test_parts",
    "test_gymnasium",
    "test_fit",
    "test_masked_observations",
    "test_bad_transitions",
    "test_calls",
    "test_targets",
    "test_traces",
    "test_exploration",
    "test_schedules",
    "test_step_sizes",
    "test_least_squares",
    "test_input_checks",
    "test_features",
    "test_replay",
)


@pytest.fixture(autouse=True, scope="module")
def compile_settings(request):
    jax.config.update("jax_disable_most_optimizations", request.path.stem in UNOPTIMISED)
    yield
    jax.clear_caches()


@pytest.fixture
def float32_products():
    """For comparing two forms of a network. A GPU would round each to TF32; a CPU never does."""
    with jax.default_matmul_precision("highest"):
        yield
