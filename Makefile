PYTHON ?= python3
VENV := .venv
PINS := constraints.txt
BIN := $(VENV)/bin
# The tests start hundreds of processes, and each would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-oldest test-newest lint samples check-image peers gpu

install: $(VENV)/installed

demo: install
	$(BIN)/keepsight demo

# Tests that need an outside program skip without it. .ci/run installs some of those in these two folders.
test: $(VENV)/installed-dev
	PATH="$$PATH:$(CURDIR)/.venv-tools/bin:$(CURDIR)/.venv-linters/bin:/usr/sbin" $(BIN)/pytest \
		--numprocesses 2 --dist worksteal $(ARGS)

# The same, on the oldest or the newest version of each package that the two pyproject.toml files allow.
test-oldest test-newest: test-%: build/%.txt
	$(MAKE) test VENV=.venv-$* PINS=$<

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The stored snapshots of the tests. docs/snapshots.md says when to remake them.
samples: $(VENV)/installed-dev
	$(BIN)/python -m tests.trackers.snapshot.samples

# The Dockerfile's steps in a clean folder, with no Docker engine. It installs PyTorch again.
check-image: $(VENV)/installed-dev
	$(BIN)/pytest tests/cluster/image_steps.py

# On the packages that $(PYTHON) already has, since a GPU machine comes with its own build of torch.
gpu:
	PYTHONPATH="$(CURDIR)/client:$(CURDIR)/trackers:$(CURDIR)/server$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m benchmarks.gpu $(ARGS)

# OpenCV's own trackers, for the benchmarks. Their package cannot share an environment with ours.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --constraint constraints.txt opencv-contrib-python-headless grpcio protobuf

$(VENV)/installed: pyproject.toml $(PINS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint $(PINS) --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --constraint $(PINS) --editable '.[dev]'
	touch $@

build/oldest.txt: pyproject.toml client/pyproject.toml
	mkdir -p build
	grep -Eoh '[a-z-]+>=[0-9.]+' $^ | sed 's/>=/==/' | sort -u > $@

# Torch alone stays pinned, since another release is gigabytes.
build/newest.txt: constraints.txt
	mkdir -p build
	grep '^torch==' $< > $@
