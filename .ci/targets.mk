# Checks in other TensorFlows, each in an environment of its own. The Makefile includes this.

TPU := .venvs/tpu
COMPILER := .venvs/tpu-compiler
OLDEST_PYTHON ?= python3.10
NEWEST_PYTHON ?= python3.13
VERSION_TESTS ?= tests

.PHONY: test-tpu test-tpu-compiler test-versions test-oldest test-newest

# Lowering for a TPU needs no TPU runtime, and none must be looked for.
test-tpu: export TPU_LOAD_LIBRARY := 0
test-tpu: export TPU_SKIP_MDS_QUERY := 1
test-tpu: $(TPU)/installed $(VENV)/installed
	ORDINARY_PYTHON=$(abspath $(BIN))/python $(TPU)/bin/python -m pytest -q -n 2 --dist loadfile \
		tests/targets/test_tpu_wheel.py tests/test_examples.py tests/rules/jobs/test_custom_loops.py \
		tests/subjects/keras/test_tpu_strategy.py

test-tpu-compiler: $(COMPILER)/installed $(VENV)/installed
	TFREWRITE_TPU_COMPILER_PYTHON=$(COMPILER)/bin/python $(BIN)/python -m pytest -q tests/targets/test_tpu_compiler.py

test-versions: test-oldest test-newest

test-oldest test-newest: test-%: .venvs/%/installed
	.venvs/$*/bin/python -m pytest -q -n 2 --dist worksteal $(VERSION_TESTS)

# tf-keras and tfrewrite ask for `tensorflow`, which would overwrite the TPU wheel's files. The wheel asks for libtpu,
# which lowering doesn't need, and whose newer releases abort its import. So these three come without their requirements.
TPU_NEEDS := absl-py astunparse flatbuffers gast google-pasta grpcio h5py keras ml-dtypes numpy opt-einsum packaging \
	protobuf requests setuptools six termcolor typing-extensions wrapt
$(TPU)/installed: setup.cfg
	$(PYTHON) -m venv $(TPU)
	$(TPU)/bin/python -m pip install -q --no-compile $(TPU_NEEDS) ai-edge-litert pillow pytest pytest-xdist scikit-learn
	$(TPU)/bin/python -m pip install -q --no-compile --no-deps tensorflow-tpu==2.20.0 "tf-keras==2.20.*" -e .
	touch $@

$(COMPILER)/installed:
	$(PYTHON) -m venv $(COMPILER)
	$(COMPILER)/bin/python -m pip install -q --no-compile "jax[tpu]"
	touch $@

.venvs/oldest/installed: setup.cfg
	$(OLDEST_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --no-compile "tensorflow==2.18.*" "tf-keras==2.18.*" -e ".[test]"
	touch $@

.venvs/newest/installed: setup.cfg
	$(NEWEST_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --no-compile --upgrade tensorflow tf-keras -e ".[test]"
	touch $@
