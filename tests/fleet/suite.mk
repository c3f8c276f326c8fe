# The fleet on real brokers: the newest Kafka, and the oldest that is supported.
# It needs Java, Maven and OpenSSL. The tests fetch the brokers' jars into the user's cache.
.PHONY: test-kafka
test-kafka: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/fleet
