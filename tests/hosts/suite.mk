# The hook inside real servers and workers, and behind real fronts. It needs Go, Java, Maven, a C
# compiler, and Debian's nginx-light and redis-server.
.PHONY: test-hosts
test-hosts: install build/hosts build/hosts-oldest build/hosts-0.2.0 build/otelcol
	$(BIN)/pytest tests/hosts

build/hosts: pyproject.toml tests/hosts/suite.mk | install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@/bin/python --editable '.[grpc]' anthropic awslambdaric \
		'celery[redis]' eventlet 'gunicorn[gevent]' opentelemetry-distro rq uvicorn uwsgi \
		|| ! rm -r $@

build/hosts-oldest: pyproject.toml tests/hosts/suite.mk | install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@/bin/python --editable '.[grpc]' anthropic 'gunicorn[gevent]' \
		opentelemetry-sdk==1.30.0 opentelemetry-exporter-otlp-proto-grpc==1.30.0 \
		opentelemetry-exporter-otlp-proto-http==1.30.0 uwsgi==2.0.26 || ! rm -r $@

# The last release's hook, for a fleet that is half upgraded.
build/hosts-0.2.0: | install
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	mkdir $@/source && git archive c077e66 | tar -x -C $@/source \
		&& $(BIN)/uv pip install --quiet --python $@/bin/python $@/source anthropic || ! rm -r $@

# Without optimisation, it compiles in about half the time.
build/otelcol: $(wildcard tests/hosts/collector/*)
	cd tests/hosts/collector && CGO_ENABLED=0 go build -buildvcs=false \
		-gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o $(abspath $@) .
