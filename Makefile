# `make demo` and `make test` set up what they need, in .venv.
PYTHON ?= python3
BIN := .venv/bin
LOCK := app/requirements.lock
PACKAGES := analysis components imaging kubeflow models pipeline schemas serving
OLDER_TENSORFLOW := .venv/tensorflow-2.20

PEERS := .venv/peers

.PHONY: demo test bench lint setup lock

demo: setup
	$(BIN)/lgeseg demo

test: lint $(OLDER_TENSORFLOW)/installed
	LGESEG_OLDER_TENSORFLOW=$(abspath $(OLDER_TENSORFLOW)) $(BIN)/pytest -n 2 --dist loadgroup

bench: setup $(PEERS)/installed
	$(BIN)/python -m benchmarks --peers $(PEERS)/bin/python $(BENCH)

# mypy and import-linter need the folders arranged as they are installed.
lint: setup .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/tree && mkdir -p build/tree
	cp -r app build/tree/lgeseg && cp -r $(PACKAGES) build/tree/lgeseg
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p lgeseg
	cd build/tree && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

setup: .venv/installed
	$(BIN)/lgeseg setup

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --no-header --output-file $(LOCK)

INSTALL = $(BIN)/uv pip install --quiet --no-cache --python $(BIN)/python

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' \
		|| { echo "lgeseg needs Python 3.11 to 3.13. Name one: make PYTHON=python3.12"; exit 2; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint $(LOCK) uv

.venv/installed: pyproject.toml $(LOCK) | $(BIN)/uv
	$(INSTALL) --compile-bytecode --constraints $(LOCK) --editable .
	touch $@

.venv/dev-installed: .venv/installed | setup
	$(INSTALL) --constraints $(LOCK) --editable '.[dev]'
	touch $@

# TensorFlow Serving's newest release is built on this TensorFlow, so the export must run in it.
$(OLDER_TENSORFLOW)/installed: | .venv/dev-installed
	$(INSTALL) --no-deps --target $(OLDER_TENSORFLOW) 'tensorflow==2.20.*'
	touch $@

$(PEERS)/installed: | $(BIN)/uv
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet medpy monai nibabel nnunetv2 surface-distance torch
	touch $@
