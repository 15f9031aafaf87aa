PYTHON ?= python3
VENV := .venvs/dev
BIN := $(VENV)/bin
EXAMPLES := python_metric numpy_under_xla image_data_generator unet_upsampling cosh_in_tflite

export TF_CPP_MIN_LOG_LEVEL ?= 3
export TFREWRITE_CACHE ?= off

.PHONY: demo test test-slow fuzz lint test-install docs bench

demo: $(VENV)/installed
	@set -e; for name in $(EXAMPLES); do echo "== $$name"; $(BIN)/python examples/$$name.py; done

test: $(VENV)/installed
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not slow"

test-slow: $(VENV)/installed
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m slow

# For example: make fuzz COUNT=1000 SEED=7 KINDS="callback dataset" WORKERS=4
fuzz: $(VENV)/installed
	cd tests && $(abspath $(BIN))/python -m fuzz $(addprefix --count ,$(COUNT)) $(addprefix --seed ,$(SEED)) \
		$(if $(KINDS),--kinds $(KINDS)) $(addprefix --workers ,$(WORKERS)) $(OPTIONS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/mypy && ln -sfn ../../rules build/mypy/tfrewrite_rules
	MYPYPATH=build/mypy $(BIN)/mypy -p tfrewrite -p tfrewrite_rules
	$(BIN)/lint-imports --no-cache

test-install: $(VENV)/installed
	.ci/test-install $(VENV)

docs: $(VENV)/installed
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/picture.py

bench: $(VENV)/installed
	$(BIN)/python -m pip install -q ethos-u-vela h5py
	$(BIN)/python -m benchmarks

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e ".[test,dev]"
	touch $@

-include .ci/targets.mk
