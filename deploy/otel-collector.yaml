# An OpenTelemetry Collector (contrib, 0.159) in place of `prefixwatch collect`.
# It needs PREFIXWATCH_KAFKA (one HOST:PORT) and PREFIXWATCH_TOKEN. `process` creates the topic.
extensions:
  bearertokenauth:
    token: ${env:PREFIXWATCH_TOKEN}

receivers:
  otlp:
    protocols:
      http:
        endpoint: 0.0.0.0:4318
        auth:
          authenticator: bearertokenauth

processors:
  # Other spans would be skipped anyway, but they may hold prompts. Add no sampler here.
  filter/prefixwatch:
    error_mode: ignore
    traces:
      span:
        - instrumentation_scope.name != "prefixwatch"
  # A history of over 19,000 messages would not fit in a record, and its span would be refused.
  # Cut short, it keeps its cost and any mismatch, and raises the warning `not_comparable`.
  transform/prefixwatch:
    error_mode: ignore
    trace_statements:
      - >-
        truncate_all(span.attributes, 100000)
        where span.attributes["prefixwatch.fingerprint.length"] > 850000

exporters:
  kafka/prefixwatch:
    brokers: ["${env:PREFIXWATCH_KAFKA}"]
    traces:
      topic: prefixwatch-spans
      encoding: otlp_proto
    producer:
      required_acks: -1
      max_message_bytes: 1000000
    # The sender is answered only once Kafka has the spans, and it is the sender that retries.
    retry_on_failure:
      enabled: false
    sending_queue:
      wait_for_result: true
      sizer: bytes
      queue_size: 200000000
      batch:
        sizer: bytes
        flush_timeout: 100ms
        min_size: 500000
        max_size: 900000

service:
  extensions: [bearertokenauth]
  pipelines:
    traces/prefixwatch:
      receivers: [otlp]
      processors: [filter/prefixwatch, transform/prefixwatch]
      exporters: [kafka/prefixwatch]
