PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# For example, EXTRAS=cuda. Parallel tests can share a GPU only if none claims all its memory.
EXTRAS ?= atari
export XLA_PYTHON_CLIENT_PREALLOCATE ?= false

.PHONY: demo quick test test-slow examples lint docs verify benchmark test-accelerator-loop gpu-check gpu-benchmark

demo: $(VENV)/.library
	$(BIN)/jaxrl-fa demo

# Most tests check what many small programs compute, so their time goes to compiling. XLA's older
# code generator saves a third of it. With few optimisations as well it takes a third as long, but
# a step can take a thousand times as long.
SOONER = XLA_FLAGS="$$XLA_FLAGS --xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters"
QUICKLY = JAX_DISABLE_MOST_OPTIMIZATIONS=1 $(SOONER)

QUICK_TESTS = tests/features tests/replay tests/learners/test_targets.py tests/learners/test_traces.py \
  tests/analysis/test_analysis.py tests/runner/test_evaluation.py tests/envs/test_subclass.py

quick: $(VENV)/.test
	$(QUICKLY) $(BIN)/pytest -n auto --dist loadfile -m 'not (slow or optimised)' $(QUICK_TESTS)

test: $(VENV)/.test
	$(QUICKLY) $(BIN)/pytest -n auto --dist loadfile -m 'not (slow or optimised or example or h100)'

test-slow: $(VENV)/.test
	$(QUICKLY) $(BIN)/pytest -n auto --dist loadfile -m 'slow and not optimised'
	$(BIN)/pytest -n auto -m optimised

examples: $(VENV)/.test
	$(SOONER) $(BIN)/pytest -n auto -m example
	$(QUICKLY) $(BIN)/pytest -n auto --dist loadfile --doctest-modules jaxrl_fa

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build

verify: test test-slow
	$(BIN)/python experiments/benchmarks/survey.py

benchmark: $(VENV)/.test .venv-rejax-0.10.2/.ready .venv-rejax-0.11.2/.ready .venv-sb3/.ready
	$(BIN)/python experiments/benchmarks/compare.py
	$(BIN)/python experiments/benchmarks/scaling.py
	$(BIN)/python experiments/benchmarks/study.py

# The sweep's tests again, all through the loop for accelerators, on whatever backend JAX finds.
LOOP_TESTS ?= tests/runner/test_sweep.py tests/runner/test_saving.py tests/learners/test_textbook.py
test-accelerator-loop: $(VENV)/.test
	LOOP=accelerator $(SOONER) $(BIN)/pytest -n auto $(LOOP_TESTS)

# JAX's CUDA plugin takes 4.5 GB and complains where there is no card, so it is kept apart.
GPU_VENV ?= .venv-gpu
gpu-check: $(GPU_VENV)/.ready
	JAX_PLATFORMS=cpu XLA_FLAGS=--xla_gpu_disable_gpuasm_optimizations \
	  $(GPU_VENV)/bin/pytest -n auto -m h100 tests/gpu

PEERS ?= .peers
gpu-benchmark: $(GPU_VENV)/.ready .venv-purejax/.ready $(PEERS)/purejaxrl $(PEERS)/purejaxql
	$(GPU_VENV)/bin/python experiments/benchmarks/gpu.py --peers $(PEERS) $(ARGS)

$(GPU_VENV)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -c constraints.txt -e '.[cuda,sklearn]' hypothesis pytest pytest-xdist
	touch $@

$(VENV)/.library: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

# Box2D has no wheel for this Python, nor has the pygame that craftax asks for and only its games use.
# swifttd, an oracle, builds only under the settings of an older scikit-build-core.
$(VENV)/.test: $(VENV)/.library
	$(BIN)/pip install -q setuptools swig
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install -q --no-build-isolation box2d-py
	$(BIN)/pip install -q -c constraints.txt --no-deps craftax
	$(BIN)/pip install -q swifttd==0.2.0 -C minimum-version=0.7
	$(BIN)/pip install -q -c constraints.txt imageio -e '.[test,box2d,jumanji,minari,navix,pgx,$(EXTRAS)]'
	touch $@

$(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.library
	$(BIN)/pip install -q -c constraints.txt -e '.[$*]'
	touch $@

# The peers need other versions than we do, so each has an environment of its own.
.venv-rejax-%/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q rejax==0.1.3 gymnax==0.0.9 jax==$* 'flax>=0.12.8,<=0.12.13'
	touch $@

.venv-sb3/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q setuptools swig
	PATH="$(abspath $(@D))/bin:$$PATH" $(@D)/bin/pip install -q --no-build-isolation box2d-py
	$(@D)/bin/pip install -q torch stable-baselines3 pygame-ce ale-py opencv-python-headless
	touch $@

# gymnax 0.0.9 asks for an older JAX, but runs on ours.
.venv-purejax/.ready:
	$(PYTHON) -m venv $(@D)
	grep -E '^(jax|jaxlib|flax|optax)==' constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/pip install -q -c $(@D)/constraints.txt 'jax[cuda13]' flax optax chex gymnasium seaborn six
	$(@D)/bin/pip install -q --no-deps gymnax==0.0.9 flashbax==0.1.3
	touch $@

$(PEERS)/purejaxrl:
	git clone -q https://github.com/luchris429/purejaxrl $@
	git -C $@ checkout -q 31756b197773a52db763fdbe6d635e4b46522a73

$(PEERS)/purejaxql:
	git clone -q https://github.com/mttga/purejaxql $@
	git -C $@ checkout -q 47af6d7b35c89ddfe633aaf7341bdb8964cb7cce
