# Everything runs in a local environment, with the versions in requirements.lock.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src python -type f -not -path '*/__pycache__/*' -not -name '*.so')

.PHONY: demo test lint lint-rust calibrate hard-cases stress bench lock

demo: $(VENV)/.wheel
	$(BIN)/reweigh demo

test: $(VENV)/.wheel $(VENV)/.group-test
	cargo test --locked --lib
	$(BIN)/pytest --quiet --numprocesses auto

lint-rust: $(VENV)/.made
	cargo fmt --check
	PYO3_PYTHON=$(BIN)/python cargo clippy --locked --all-targets --features python -- --deny warnings

lint: lint-rust $(VENV)/.wheel $(VENV)/.group-lint
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

calibrate: $(VENV)/.wheel
	$(BIN)/python checks/calibrate.py

hard-cases: $(VENV)/.wheel $(VENV)/.group-peers
	$(BIN)/python checks/hard_cases.py

stress: $(VENV)/.wheel $(VENV)/.group-test
	$(BIN)/python checks/stress.py

# SECTIONS="kernels mixed" runs part of it. R is found on the PATH, or through RSCRIPT.
bench: $(VENV)/.wheel $(VENV)/.group-peers
	$(BIN)/python benches/run.py $(SECTIONS)

lock:
	uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group build --group test --group lint --group peers --output-file requirements.lock

$(VENV)/.made:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/.group-%: $(VENV)/.made requirements.lock
	$(INSTALL) --group $*
	touch $@

$(VENV)/.built: $(VENV)/.group-build $(SOURCES)
	rm -rf dist
	$(BIN)/maturin build --release --locked --interpreter $(BIN)/python --out dist
	touch $@

$(VENV)/.wheel: $(VENV)/.built
	$(INSTALL) dist/*.whl
	$(INSTALL) --force-reinstall --no-deps dist/*.whl
	touch $@

.PRECIOUS: $(VENV)/.group-%
