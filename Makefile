PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# For example, EXTRAS=cuda. Parallel tests can share a GPU only if none claims all its memory.
EXTRAS ?= atari
export XLA_PYTHON_CLIENT_PREALLOCATE ?= false

.PHONY: demo test examples lint docs verify benchmark

demo: $(VENV)/.library
	$(BIN)/jaxrl-fa demo

test: $(VENV)/.test
	$(BIN)/pytest -n auto --dist loadfile

examples: $(VENV)/.test
	$(BIN)/pytest -n auto -m example

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/python docs/build_api.py site

verify: test
	$(BIN)/python experiments/benchmarks/survey.py

benchmark: $(VENV)/.test .venv-rejax/.ready .venv-sb3/.ready
	$(BIN)/python experiments/benchmarks/compare.py
	$(BIN)/python experiments/benchmarks/scaling.py

$(VENV)/.library: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.test: $(VENV)/.library
	$(BIN)/pip install -q -c constraints.txt -e '.[test,$(EXTRAS)]'
	touch $@

$(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.library
	$(BIN)/pip install -q -c constraints.txt -e '.[$*]'
	touch $@

# The peers need other versions than we do, so each has an environment of its own.
.venv-rejax/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q rejax==0.1.3 gymnax==0.0.9 jax==0.10.2 flax==0.12.8
	touch $@

.venv-sb3/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q torch==2.13.0 stable-baselines3 ale-py opencv-python-headless
	touch $@
