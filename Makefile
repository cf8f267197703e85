PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
APART := tests/training tests/test_manual.py

.PHONY: demo test test-ray test-tools docs bench soak

demo: $(VENV)/.base
	$(BIN)/csilink demo

test: $(VENV)/.test
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	@# Two processes, since one takes twice as long. The second's output is held until it ends.
	OMP_NUM_THREADS=1 $(BIN)/pytest $(APART) > $(VENV)/apart.log 2>&1 & \
	$(BIN)/pytest $(addprefix --ignore=,$(APART)); first=$$?; \
	wait $$!; second=$$?; cat $(VENV)/apart.log; exit $$((first | second))

# Two BS replicas on a local Ray, one of them killed under load. Ray calls out, so it runs in a
# network namespace that has only loopback.
test-ray: $(VENV)/.test $(VENV)/.ray
	RAY_USAGE_STATS_ENABLED=0 \
	unshare --map-root-user --net sh -c 'ip link set lo up && $(BIN)/pytest -m ray'

# Arrays from the real Sionna and DeepMIMO, and `csilink data`. Sionna RT needs LLVM.
test-tools: $(VENV)/.test $(VENV)/.tools
	$(BIN)/pytest -m tools

docs: $(VENV)/.docs
	$(BIN)/python docs/reference.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site
	@echo "Open site/README.html"

bench: $(VENV)/.train $(VENV)/.peers
	$(BIN)/python -m benchmarks --peers $(VENV)/peers/bin/python

soak: $(VENV)/.base
	$(BIN)/python -m benchmarks.soak

# The model servers pin other versions of FastAPI, so they get what csilink's core needs alone.
$(VENV)/.peers: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/peers
	$(VENV)/peers/bin/pip install --quiet litserve mlserver lazy-loader numba onnxruntime orjson
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
