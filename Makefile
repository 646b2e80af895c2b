# Each target sets up what it needs: lgeseg in .venv, and the tools that make that in .tools.
# Outside this folder, pyenv does not insist on the version in .python-version.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)')
VERSION := $(shell cat .python-version)
BIN := .venv/bin
UV := .tools/bin/uv
LOCKS := src/lgeseg/environment
INSTALL := $(UV) pip install --quiet --compile-bytecode

PIPELINE_TESTS := tests/pipeline
PIPELINE_PYTHON = $(shell $(BIN)/lgeseg setup --show-python)
PIPELINE_PYTEST := .tools/pipeline-pytest
OLDER_TENSORFLOW := .tools/tensorflow-2.20
PEERS := .tools/peers

.PHONY: demo test test-lgeseg test-pipeline quick lint image bench setup lock

demo: .venv/installed
	$(BIN)/lgeseg demo

# Three processes share the cores, so each keeps to one thread.
test: lint setup
	OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 \
		$(MAKE) --jobs 2 --output-sync --keep-going test-lgeseg test-pipeline

test-lgeseg: .venv/dev-installed
	$(BIN)/pytest --ignore $(PIPELINE_TESTS) $(PYTEST)

test-pipeline: $(PIPELINE_PYTEST)/installed $(OLDER_TENSORFLOW)/installed
	PYTHONPATH=$(abspath src):$(abspath $(PIPELINE_PYTEST)) \
		LGESEG_OLDER_TENSORFLOW=$(abspath $(OLDER_TENSORFLOW)) \
		"$(PIPELINE_PYTHON)" -s -m pytest -n 2 --dist loadfile $(PIPELINE_TESTS) $(PYTEST)

quick: lint
	$(BIN)/pytest -n 2 -q -m 'not slow' --ignore $(PIPELINE_TESTS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports --no-cache

image: .venv/dev-installed
	.ci/image $(BIN)/pytest tests/kubeflow/test_image.py $(PYTEST)

bench: setup .venv/dev-installed $(PEERS)/installed
	$(BIN)/python -m benchmarks --peers $(PEERS)/bin/python $(BENCH)

setup: .venv/installed
	$(BIN)/lgeseg setup

COMPILE := $(UV) pip compile --quiet --upgrade --no-annotate --no-header
FOR_TFX := --python-version 3.13 --python-platform x86_64-manylinux_2_39
lock: | $(UV)
	$(COMPILE) pyproject.toml --group dev --universal --python-version $(VERSION) -o requirements.lock
	$(COMPILE) pyproject.toml --extra pipeline $(FOR_TFX) -o $(LOCKS)/pipeline.lock
	# cuDNN 9.11 dropped the V100 and the P100.
	printf 'tensorflow[and-cuda]\nnvidia-cudnn-cu12<9.11\n' \
		| $(COMPILE) - --constraints $(LOCKS)/pipeline.lock $(FOR_TFX) | grep ^nvidia > $(LOCKS)/cuda.lock

$(UV):
	"$(PYTHON)" -m venv .tools
	.tools/bin/python -m pip install --quiet --constraint requirements.lock py-rattler uv

# The machine's own Python of that version if it has one, and otherwise conda-forge's.
.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear --no-python-downloads --python $(VERSION) .venv 2>/dev/null || { \
		.tools/bin/python -P $(LOCKS)/conda_forge.py .tools/python 'python $(VERSION).*' python-gil \
		&& $(UV) venv --quiet --clear --python .tools/python/bin/python .venv; }
	touch $@

.venv/installed: pyproject.toml requirements.lock .venv/created
	$(INSTALL) --python .venv --constraints requirements.lock --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(INSTALL) --python .venv --constraints requirements.lock --group dev
	touch $@

$(PIPELINE_PYTEST)/installed: pyproject.toml | setup
	$(INSTALL) --python "$(PIPELINE_PYTHON)" --target $(@D) --constraints $(LOCKS)/pipeline.lock \
		--group pipeline-tests
	touch $@

# TensorFlow Serving's newest release is built on this TensorFlow, so the export must run in it.
$(OLDER_TENSORFLOW)/installed: | setup
	$(INSTALL) --python "$(PIPELINE_PYTHON)" --target $(@D) --no-deps 'tensorflow==2.20.*'
	touch $@

$(PEERS)/installed: | .venv/created
	$(UV) venv --quiet --clear --python .venv $(PEERS)
	$(INSTALL) --python $(PEERS) medpy nibabel nnunetv2 surface-distance torch
	touch $@
