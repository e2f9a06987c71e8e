"""What the tests share with the examples in docstrings: `pytest --doctest-modules jaxrl_fa`.

pytest looks for it above the package, which ships nothing that only tests need.
"""

import os

import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from jax._src import compiler

matplotlib.use("agg")

# Most tests check what many small programs compute, so their time goes to compiling. These run long,
# or are about what the compiler makes of a program, and get it as users do.
FULLY_COMPILED = (
    "test_compiled",
    "test_fused_oracles",
    "test_in_place",
    "test_memory",
    "test_plain_forms",
    "test_prioritised",
    "test_recurrent",
    "test_released",
    "test_same_bits",
    "test_textbook",
)


@pytest.fixture(autouse=True, scope="module")
def compile_settings(request):
    """Compiling without optimisation takes a third of the time. Child processes do the same."""
    is_quick = request.path.stem not in FULLY_COMPILED and jax.default_backend() == "cpu"
    jax.config.update("jax_disable_most_optimizations", is_quick)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", str(is_quick))
        if is_quick and jax.__version_info__ < (0, 11):
            _use_older_emitters(patch)
        yield
    if request.path.stem.startswith("test_"):
        jax.clear_caches()


def _use_older_emitters(patch):
    usual, option = compiler.get_compile_options, "xla_cpu_use_fusion_emitters"

    def options(*args, env_options_overrides=None, **kwargs):
        overrides = {option: False, **(env_options_overrides or {})}
        return usual(*args, env_options_overrides=overrides, **kwargs)

    patch.setattr(compiler, "get_compile_options", options)
    patch.setenv("XLA_FLAGS", f"{os.environ.get('XLA_FLAGS', '')} --{option}=false")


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
