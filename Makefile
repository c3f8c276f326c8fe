PYTHON ?= python3
BIN := .venv/bin
PACKAGES := alerts collector core dashboards processors simulator

.PHONY: install demo test lint format

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[server]' --group dev
	touch $@

demo: install
	$(BIN)/prefixwatch demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# mypy and import-linter read folders, so they get the packages linked together as installed.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/tree && mkdir -p build/tree/prefixwatch
	ln -s $(abspath $(wildcard app/*) $(PACKAGES)) build/tree/prefixwatch
	$(BIN)/mypy
	PYTHONPATH=build/tree $(BIN)/lint-imports --no-cache --no-logo

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
