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

# The hook again, in a plain install beside the previous major version of the Anthropic SDK.
.PHONY: test-sdk1
test-sdk1: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/sdk1
	$(BIN)/uv pip install --quiet --python build/sdk1/bin/python --editable . \
		'anthropic[bedrock]<2' pytest pytest-timeout
	build/sdk1/bin/python -m pytest --noconftest -p tests.support.hooked -p tests.support.simulated \
		tests/collector/test_hook.py tests/collector/test_surfaces.py

# Other projects' software, each in an environment of its own. It needs Node.js.
# CI runs the light ones, which leave out LiteLLM: it is slow to install and to start.
.PHONY: test-integrations test-light-integrations
test-light-integrations: install build/frameworks build/typescript
	$(BIN)/pytest --numprocesses 2 tests/integrations --ignore tests/integrations/test_litellm.py

test-integrations: install build/litellm build/frameworks build/typescript
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/integrations

build/litellm: | install
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@/bin/python 'litellm[proxy]==1.108.22' || ! rm -r $@

build/frameworks: | install
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@/bin/python --editable . langchain==1.7.1 \
		langchain-anthropic==1.9.3 'pydantic-ai-slim[anthropic]==2.85.0' || ! rm -r $@

build/typescript:
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $@ @anthropic-ai/sdk@1.25.0

# The tests that run SQL, again on the oldest engine supported: ClickHouse's LTS release.
LTS := 26.3.0
LTS_TESTS := tests/processors/money tests/processors/store tests/processors/pipeline tests/app/test_serve.py
LTS_TESTS += tests/alerts/test_rules.py tests/dashboards/test_grafana.py
test-lts: export PYTHONPATH := $(abspath build/chdb-$(LTS))
test-lts: install
	test -d $(PYTHONPATH) || $(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps \
		--target $(PYTHONPATH) chdb-core==$(LTS)
	$(BIN)/python -c "import chdb; print(chdb.query('SELECT version()', 'TSV'))" | grep '^$(basename $(LTS))\.'
	@# This build of chDB leaves a cache in the working directory.
	cd build && ../$(BIN)/pytest --numprocesses 2 --dist loadfile $(abspath $(LTS_TESTS))

# It takes about 25 minutes and 10 GB of disk, and wants a quiet machine.
.PHONY: bench
bench: install build/litellm
	$(BIN)/python -m benchmarks.hook
	$(BIN)/python -m benchmarks.audit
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
