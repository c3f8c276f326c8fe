# Other projects' clients and frameworks, each in an environment of its own. They need Node.js.
.PHONY: test-clients test-gateway test-oldest test-newest
CLIENTS := $(foreach name,frameworks crewai llama-index typescript,build/$(name)/installed)
test-clients: install $(CLIENTS)
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/integrations \
		--ignore tests/integrations/test_litellm.py

# LiteLLM as a gateway.
test-gateway: install build/litellm/installed
	$(BIN)/pytest tests/integrations/test_litellm.py

# The plain install's tests: with each of its dependencies at its floor, and on the newest Python.
NEWEST_PYTHON ?= python3.15
test-oldest: PLUGINS := -p tests.integrations.old_click
test-oldest test-newest: test-%: build/%/installed
	build/$*/bin/python -m pytest --noconftest $(PLUGINS) \
		-p tests.support.hooked -p tests.support.simulated \
		$(foreach name,call_sites delivery export forks framing hook in_applications kept surfaces,\
			tests/collector/test_$(name).py) \
		tests/app/test_run.py tests/app/auditing/test_formats.py tests/app/testing/test_check_history.py

build/frameworks/installed: WANTED := --editable . aiobotocore==3.11.0 deepagents==0.7.32 \
	google-adk==2.17.1 langchain==1.7.1 langchain-anthropic==1.9.3 litellm==1.115.1 \
	openai-agents==0.30.0 'pydantic-ai-slim[anthropic]==2.85.0' 'strands-agents[anthropic]==1.72.0'
build/crewai/installed: WANTED := --editable . 'crewai[anthropic]==1.15.44' anthropic==0.73.0 \
	'boto3[crt]' uvloop
# LlamaIndex allows SDK 2.x, but fails on it.
build/llama-index/installed: WANTED := --editable . llama-index-core==0.14.26 \
	llama-index-llms-anthropic==0.12.3 'anthropic<2'
build/litellm/installed: WANTED := 'litellm[proxy]==1.108.22'
PLAIN := --editable . 'anthropic[bedrock]>=1' 'opentelemetry-exporter-otlp-proto-grpc>=1.30' \
	'pytest>=9' 'pytest-timeout>=2.4' 'vcrpy>=8.3'
build/oldest/installed: WANTED := --resolution lowest-direct $(PLAIN)
build/newest/installed: WANTED := $(PLAIN)
build/newest/installed: ON := $(NEWEST_PYTHON)

$(foreach name,frameworks crewai llama-index litellm oldest newest,build/$(name)/installed): \
		pyproject.toml tests/integrations/suite.mk | install
	$(BIN)/uv venv --quiet --clear --no-python-downloads --python $(or $(ON),$(BIN)/python) $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python $(WANTED)
	touch $@

build/typescript/installed: tests/integrations/suite.mk
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D) \
		@anthropic-ai/sdk@1.25.0 ai@6.0.347 @ai-sdk/anthropic@3.0.146 zod@4.6.7
	touch $@

# The tables of docs/frameworks.md. A test fails when they are out of date.
.PHONY: recipes
recipes: install
	$(BIN)/python -m tests.support.recipes_page
