PYTHON ?= python3
BIN := .venv/bin
PACKAGES := alerts collector core dashboards processors simulator

# uv compiles nothing, so with this set every process would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-lts lint format

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[server]' --group dev
	touch $@

demo: install
	$(BIN)/prefixwatch demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests that run SQL, again on the oldest engine supported: ClickHouse's LTS release.
LTS := 26.3.0
LTS_TESTS := tests/processors/money tests/processors/store tests/processors/pipeline tests/app/test_serve.py
LTS_TESTS += tests/durability/test_maintenance.py tests/alerts/test_rules.py tests/dashboards/test_grafana.py
test-lts: export PYTHONPATH := $(abspath build/chdb-$(LTS))
test-lts: install
	test -d $(PYTHONPATH) || $(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps \
		--target $(PYTHONPATH) chdb-core==$(LTS)
	$(BIN)/python -c "import chdb; print(chdb.query('SELECT version()', 'TSV'))" | grep '^$(basename $(LTS))\.'
	@# This build of chDB leaves a cache in the working directory.
	cd build && ../$(BIN)/pytest --numprocesses 2 --dist loadfile $(abspath $(LTS_TESTS))

# It takes about 25 minutes and 10 GB of disk, and wants a quiet machine.
.PHONY: bench
bench: install build/litellm/installed
	$(BIN)/python -m benchmarks.hook
	$(BIN)/python -m benchmarks.audit
	$(BIN)/python -m benchmarks.long_conversation
	$(BIN)/python -m benchmarks.proxy
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.alerts --rate 7000
	$(BIN)/python -m benchmarks.kafka --rounds 3
	rm -rf build/volume
	$(BIN)/python -m benchmarks.queries --data build/volume
	$(BIN)/python -m benchmarks.pipeline --only 1% --only memory --stored 10000000 --data build/volume
	rm -r build/volume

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

# A suite that needs other people's software says beside its tests how to install and run it.
include $(wildcard tests/*/suite.mk)

# Ready-made provisioning files for Grafana. A test fails when they are out of date.
.PHONY: grafana
grafana: install
	$(BIN)/prefixwatch grafana export deploy/grafana \
		--datasource-url http://grafana@clickhouse:8123 --notify webhook
