# Any Python 3 can install uv, which then finds or fetches the versions that the project needs.
PYTHON ?= python3
UV := .venv-uv/bin/uv
BIN := .venv/bin
INSTALL = $(UV) pip install --quiet --python $(@D) --constraints $< --editable ".$(EXTRAS)"
WORKERS := -q -n auto --maxprocesses 4
PYTEST := $(BIN)/pytest $(WORKERS)

.PHONY: demo docs test test-slow test-tfq lint check-lower-bounds hooks

demo: .venv/base-installed
	$(BIN)/qc-keras train iris

# TensorFlow never frees what it compiles, so each part gets new workers.
NUMERICS := tests/engines tests/encodings tests/differentiators tests/noise tests/compatibility \
	tests/layers/test_saving.py tests/test_trigonometry.py
ESTIMATOR := tests/estimator tests/plots
# Those two parts run with the compiler settings that users have. The rest compiles many models and
# hardly runs them, so LLVM need not optimise.
UNOPTIMISED := XLA_FLAGS=--xla_backend_optimization_level=0

define run_parts
$(PYTEST) -m $(1) $(NUMERICS)
$(PYTEST) -m $(1) $(ESTIMATOR)
$(UNOPTIMISED) $(PYTEST) -m $(1) $(addprefix --ignore=,$(NUMERICS) $(ESTIMATOR))
endef

test: .venv/dev-installed
	$(call run_parts,"not slow")

test-slow: .venv/dev-installed
	$(call run_parts,slow)

# TensorFlow Quantum brings older libraries, so training is tested on those too.
test-tfq: .venv-tfq/installed
	.venv-tfq/bin/python -c "import tensorflow_quantum"  # without it, pytest would skip and pass
	.venv-tfq/bin/pytest $(WORKERS) -m tfq
	.venv-tfq/bin/pytest $(WORKERS) tests/models/test_loops.py tests/backend

docs: .venv-tfq/installed
	PATH="$(CURDIR)/.venv-tfq/bin:$$PATH" TF_CPP_MIN_LOG_LEVEL=3 NO_MKDOCS_2_WARNING=1 mkdocs build

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-lower-bounds: | .venv/pyvenv.cfg $(UV)
	mkdir -p build
	$(BIN)/python tools/lower_bounds.py >build/lower-bounds.txt
	$(UV) pip compile --quiet --only-binary :all: --python .venv --python-version 3.12 \
		build/lower-bounds.txt >/dev/null

hooks: .venv/dev-installed
	$(BIN)/pre-commit install

# Python runs outside the clone, where pyenv does not apply .python-version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet --constraint constraints.txt uv

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --python $$(cat .python-version) .venv

# TensorFlow Quantum needs Python 3.12, which pyenv would hide.
.venv-tfq/pyvenv.cfg: | $(UV)
	PYENV_VERSION=3.12 $(UV) venv --quiet --python 3.12 .venv-tfq

.venv/dev-installed: EXTRAS := [dev]
.venv/base-installed .venv/dev-installed: constraints.txt pyproject.toml | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --compile-bytecode
	touch $@

.venv-tfq/installed: EXTRAS := [all,docs,test]
.venv-tfq/installed: constraints-tfq.txt pyproject.toml | .venv-tfq/pyvenv.cfg $(UV)
	$(INSTALL)
	touch $@
