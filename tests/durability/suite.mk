# Power cuts, full disks, damaged files, backups, replicas, and data written by release 0.2.0.
# It mounts file systems of its own in loop files, so it needs root, e2fsprogs and zookeeper.
.PHONY: test-durability
test-durability: install build/0.2.0
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/durability

build/0.2.0: | install
	mkdir -p $@/source
	git archive c077e66 | tar -x -C $@/source || ! rm -r $@
	$(BIN)/uv venv --quiet --python $(BIN)/python $@/venv
	$(BIN)/uv pip install --quiet --python $@/venv/bin/python '$@/source[server]' || ! rm -r $@
