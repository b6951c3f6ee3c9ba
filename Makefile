# Each target sets up what it needs in .venv, from the pinned and hashed versions in requirements/.
# ARGS goes to the target's command, as in `make demo ARGS=tweets.csv`.

VENV ?= .venv
BIN := $(VENV)/bin
# Processes for the tests. Many tests only wait, so this suits two cores. 0 runs them one after another.
JOBS ?= 8
# The newest Python for which orjson, lz4 and ONNX Runtime have builds.
VERSION := $(shell cat .python-version)
NEW_ENOUGH := import sys; sys.exit(sys.version_info < tuple(map(int, "$(VERSION)".split("."))))
PYTHON ?= $(shell for python in python$(VERSION) python3 python; do \
	$$python -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$python && break; done)
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
PIN := $(BIN)/uv pip compile --quiet --universal --python-version $(VERSION) --generate-hashes --no-header --no-annotate

.PHONY: help demo install test lint chaos fuzz bench lock

help:
	@sed -n 's/^\([a-z]*\):.*## /make \1	/p' Makefile | expand -t 14

demo: install ## Watch a worker learn from a stream, on a real Kafka
	@$(BIN)/perceptide demo $(ARGS)

install: $(VENV)/.perceptide ## Put the perceptide command in .venv/bin

test: install $(VENV)/.dev ## Run the tests, then the kernels' tests again without the compiler
	$(BIN)/python -m pytest -n $(JOBS) $(ARGS)
	$(if $(ARGS),,NUMBA_DISABLE_JIT=1 $(BIN)/python -m pytest -m no_jit)

lint: install $(VENV)/.dev ## Check style, types and the order of layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: install $(VENV)/.dev ## Run the long fault-injection suite
	$(BIN)/python -m tests.chaos $(ARGS)

fuzz: install $(VENV)/.dev ## Fuzz the event, lesson and checkpoint readers
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: install $(VENV)/.bench ## Measure speed beside the peers
	$(BIN)/python -m benchmarks $(ARGS)

lock: $(VENV)/.dev ## Pin pyproject.toml's dependencies again; ARGS=--upgrade moves to the newest
	$(PIN) $(ARGS) pyproject.toml --all-extras --group build -o requirements/run.txt
	$(PIN) $(ARGS) --group dev -c requirements/run.txt -o requirements/dev.txt
	$(PIN) $(ARGS) --group bench -c requirements/run.txt -c requirements/dev.txt -o requirements/bench.txt

# An environment that is already there is added to, never replaced.
$(VENV)/.created:
	@test -x $(BIN)/python || test -n "$(PYTHON)" || \
		{ echo "Python $(VERSION) was not found. Install it, or name it: make PYTHON=/path/to/python" >&2; exit 1; }
	@test -x $(BIN)/python || $(PYTHON) -m venv --without-pip $(VENV)
	@$(BIN)/python -c '$(NEW_ENOUGH)' || \
		{ echo "$(VENV) has a Python older than $(VERSION). Remove it, or name another: make VENV=folder" >&2; exit 1; }
	@$(PIP) --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip >/dev/null || \
		{ echo "This Python cannot install pip. On Debian and Ubuntu: apt install python3-venv" >&2; exit 1; }
	@touch $@

$(VENV)/.run $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: requirements/%.txt $(VENV)/.created
	@echo "Installing $< into $(VENV), once" >&2
	@$(PIP) install --require-hashes --no-deps -r $<
	@touch $@

$(VENV)/.perceptide: pyproject.toml $(VENV)/.run
	@$(PIP) install --no-deps --no-build-isolation --editable .
	@touch $@

# With -j, two runs of pip in one environment would trip over each other.
.NOTPARALLEL:
