# uv creates the virtual environment, and downloads Python 3.14 if it is not installed.
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test test-unit lint docs bench pins

setup: $(READY)

demo: $(READY)
	$(BIN)/stock-pipeline demo

test: $(READY)
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal -rfEs

# Must take under 30 s. These tests use no Dagster, sockets or subprocesses.
test-unit: $(READY)
	$(BIN)/pytest stock_pipeline_tests/unit

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Takes about 20 minutes. Set ONLY to run a single part, such as ONLY=formats.
bench: $(READY)
	UV=$(UV) $(BIN)/python -m benchmarks $(ONLY)

# Regenerate docs/settings.md, docs/tables.md and the table in docs/fields.md from the code.
docs: $(READY)
	$(BIN)/python -m docs.generate

# Upgrade every pin in constraints.txt to the latest release that pyproject.toml allows.
pins: | $(UV)
	$(UV) pip compile pyproject.toml --all-extras --group dev --universal --upgrade --quiet \
		--python-version 3.14 --no-header --no-annotate --output-file constraints.txt

$(READY): pyproject.toml constraints.txt .python-version | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --group dev --editable ".[kubernetes]"
	touch $@

.tools/bin/uv:
	python3 -m venv .tools && .tools/bin/python -m pip install --quiet uv \
		|| python3 -m pip install --quiet --upgrade --target .tools uv
