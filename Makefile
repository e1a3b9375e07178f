PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint samples check-image peers gpu

install: .venv/installed

demo: install
	$(BIN)/keepsight demo

# Tests that need an outside program skip without it. .ci/run installs some of those in these two folders.
test: .venv/installed-dev
	PATH="$$PATH:$(CURDIR)/.venv-tools/bin:$(CURDIR)/.venv-linters/bin:/usr/sbin" $(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The stored snapshots of the tests. docs/snapshots.md says when to remake them.
samples: .venv/installed-dev
	$(BIN)/python -m tests.trackers.snapshot.samples

# The Dockerfile's steps in a clean folder, with no Docker engine. It installs PyTorch again.
check-image: .venv/installed-dev
	$(BIN)/pytest tests/cluster/image_steps.py

# On the packages that $(PYTHON) already has, since a GPU machine comes with its own build of torch.
gpu:
	PYTHONPATH="$(CURDIR)/client:$(CURDIR)/trackers:$(CURDIR)/server$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m benchmarks.gpu $(ARGS)

# OpenCV's own trackers, for the benchmarks. Their package cannot share an environment with ours.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --constraint constraints.txt opencv-contrib-python-headless grpcio protobuf

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
