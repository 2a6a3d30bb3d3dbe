# Every target sets up what it needs, from python3 and make alone.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test test-all test-setup test-wheel test-backends bench study test-study test-trainers lint system-packages

demo: .venv/.core system-packages
	$(BIN)/sandgym demo

# The tests keep bytecode: they start hundreds of Pythons, and each would compile all that it imports.
test: test-setup
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 -m 'not slow'

# Needs a Docker engine that nothing else uses meanwhile.
test-all: test-setup
	PYTHONDONTWRITEBYTECODE= scripts/leaves-nothing $(BIN)/pytest -q -n 2

test-setup: .venv/.dev system-packages
	@scripts/need-packages chromium:chromium
	$(BIN)/sandgym image build

# The trainers' pins conflict, so each has a virtual environment, an extra and a test file of its name.
# uv compiles nothing, so the tests keep bytecode: without it each import of a trainer takes many seconds.
TRAINERS := inspect openenv skyrl skyrl_train verifiers verl trl

test-trainers: $(TRAINERS:%=test-trainer-%)

test-trainer-%: .venv-%/.installed system-packages
	.venv-$*/bin/sandgym image build
	PYTHONDONTWRITEBYTECODE= .venv-$*/bin/pytest -q tests/trainers/installed/test_$*.py

# OpenEnv cannot be installed beside sandgym, so only its client runs in its environment.
test-trainer-openenv: .venv-openenv/.installed .venv/.dev system-packages
	$(BIN)/sandgym image build
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q tests/trainers/installed/test_openenv.py

# The study and its example, at a size that only tries the code.
test-study: test-trainer-study

test-wheel: system-packages | $(BIN)/uv
	scripts/check-install uv wheel $(abspath $(BIN)/python)

# Podman and Apptainer come from conda-forge, so this needs micromamba.
test-backends: .venv/.dev system-packages
	@scripts/need-packages newuidmap:uidmap
	scripts/test-backends

# The first run also mines its tasks and builds its search indexes, and keeps them in build/bench.
bench: .venv-bench/.installed system-packages
	.venv-bench/bin/sandgym image build
	.venv-bench/bin/python -m benchmarks.speed
	.venv-bench/bin/python benchmarks/search.py --keep build/bench/search

study: .venv-study/.installed system-packages
	.venv-study/bin/sandgym image build
	.venv-study/bin/python -m benchmarks.study

# The manual as a site, in site/. A link to a missing page, heading or file fails it.
docs: .venv/.dev
	$(BIN)/mkdocs build --strict

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

system-packages:
	@scripts/need-packages mmdebstrap:mmdebstrap bwrap:bubblewrap

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sandgym needs Python 3.11 or later: run make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need-packages none:python3-venv
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q -p .venv -e '.[dev]'
	@touch $@ .venv/.core

# uv, because it installs in seconds, and stores torch once for all the environments that need it.
$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check uv

# SkyRL's trainer needs Python 3.12. uv finds or downloads one, but does not see those that pyenv keeps.
PYTHON312 ?= $(firstword $(wildcard $(HOME)/.pyenv/versions/3.12.*/bin/python) 3.12)
VENV_PYTHON = $(BIN)/python
.venv-skyrl_train/.installed: VENV_PYTHON = $(PYTHON312)

.PRECIOUS: .venv-%/.installed
.venv-%/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv -q --allow-existing -p $(VENV_PYTHON) .venv-$*
	$(BIN)/uv pip install -q -p .venv-$* -e '.[$*]' pytest pytest-timeout
	@touch $@

.venv-openenv/.installed: | $(BIN)/uv
	$(BIN)/uv venv -q --allow-existing -p $(BIN)/python .venv-openenv
	$(BIN)/uv pip install -q -p .venv-openenv 'openenv~=0.10.0'
	@touch $@
