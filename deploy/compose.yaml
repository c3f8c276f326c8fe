# deploy/init.sh https://hooks.slack.com/services/...
# docker compose -f deploy/compose.yaml up --detach --wait
name: prefixwatch

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-prefixwatch: &prefixwatch
  <<: *service
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 60s

x-contacts: &contacts
  PREFIXWATCH_SLACK: ${PREFIXWATCH_SLACK:-}
  PREFIXWATCH_PAGERDUTY_KEY: ${PREFIXWATCH_PAGERDUTY_KEY:-}
  PREFIXWATCH_PAGERDUTY_URL: ${PREFIXWATCH_PAGERDUTY_URL:-}
  PREFIXWATCH_WEBHOOK: ${PREFIXWATCH_WEBHOOK:-}

x-tokens: &tokens
  PREFIXWATCH_TOKEN: ${PREFIXWATCH_TOKEN:?run deploy/init.sh}
  PREFIXWATCH_ADMIN_TOKEN: ${PREFIXWATCH_ADMIN_TOKEN:?run deploy/init.sh}

services:
  kafka:
    <<: *service
    image: apache/kafka:4.3.1
    environment:
      CLUSTER_ID: prefixwatchComposeOneA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 72
      # With one broker, no replica covers for a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 30s
      timeout: 20s
      start_period: 90s

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.3
    environment:
      CLICKHOUSE_DB: prefixwatch
      CLICKHOUSE_USER: prefixwatch
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?run deploy/init.sh}
      PREFIXWATCH_DATASOURCE_PASSWORD: ${PREFIXWATCH_DATASOURCE_PASSWORD:?run deploy/init.sh}
    ulimits:
      nofile: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse/grafana-user.xml:/etc/clickhouse-server/users.d/grafana-user.xml:ro
      - ./clickhouse/server.xml:/etc/clickhouse-server/config.d/prefixwatch.xml:ro
    healthcheck:
      # By name, since the server that sets things up at the first start listens on loopback only.
      test: [CMD, wget, --quiet, --spider, "http://clickhouse:8123/ping"]
      interval: 10s
      start_period: 90s

  collect:
    <<: *prefixwatch
    command: [collect]
    environment:
      <<: *tokens
      PREFIXWATCH_KAFKA: kafka:9092
    ports:
      - ${BIND_ADDRESS:-127.0.0.1}:4318:4318
    depends_on:
      kafka: {condition: service_healthy}

  # Grafana sends the alerts, so this has no contact.
  process:
    <<: *prefixwatch
    command: [process]
    environment:
      <<: *tokens
      PREFIXWATCH_KAFKA: kafka:9092
      PREFIXWATCH_CLICKHOUSE: http://prefixwatch:${CLICKHOUSE_PASSWORD}@clickhouse:8123
      PREFIXWATCH_RETENTION_DAYS: ${PREFIXWATCH_RETENTION_DAYS:-65}
      PREFIXWATCH_ENDPOINT: http://collect:4318 # for `doctor`
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}

  # Grafana refuses to start with a contact that has no secret. So its files are written at each
  # start, for the contacts that are set.
  provision:
    <<: *prefixwatch
    restart: "no"
    command: [grafana, export, /provisioning, --datasource-url, "http://grafana@clickhouse:8123"]
    user: "0" # A new volume belongs to root.
    network_mode: none
    environment:
      <<: *contacts
      PREFIXWATCH_WASTE_PER_HOUR: ${PREFIXWATCH_WASTE_PER_HOUR:-}
    volumes:
      - provisioning:/provisioning
    healthcheck:
      disable: true

  grafana:
    <<: *service
    image: grafana/grafana:13.3.1
    environment:
      <<: *contacts
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/init.sh}
      GF_SERVER_ROOT_URL: ${GRAFANA_URL:-http://localhost:3000}
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.20.0
      PREFIXWATCH_DATASOURCE_PASSWORD: ${PREFIXWATCH_DATASOURCE_PASSWORD}
    ports:
      - ${BIND_ADDRESS:-127.0.0.1}:3000:3000
    extra_hosts:
      - host.docker.internal:host-gateway
    volumes:
      - grafana:/var/lib/grafana
      - provisioning:/etc/grafana/provisioning:ro,nocopy
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 120s
    depends_on:
      provision: {condition: service_completed_successfully}
      # Its rules would fail, and say so, until the tables exist.
      process: {condition: service_healthy}

  # docker compose -f deploy/compose.yaml run --rm doctor
  doctor:
    <<: *prefixwatch
    profiles: [doctor]
    restart: "no"
    entrypoint: [prefixwatch, doctor]
    environment:
      <<: [*tokens, *contacts]
      PREFIXWATCH_ENDPOINT: http://collect:4318
      PREFIXWATCH_KAFKA: kafka:9092
      PREFIXWATCH_SERVER: http://process:4318
      PREFIXWATCH_GRAFANA_URL: http://admin:${GRAFANA_PASSWORD}@grafana:3000
    extra_hosts:
      - host.docker.internal:host-gateway
    healthcheck:
      disable: true

  demo:
    <<: *prefixwatch
    profiles: [demo]
    init: true
    entrypoint: [python, /demo_traffic.py]
    environment:
      PREFIXWATCH_ENDPOINT: http://collect:4318
      PREFIXWATCH_TOKEN: ${PREFIXWATCH_TOKEN}
    volumes:
      - ./demo_traffic.py:/demo_traffic.py:ro
    healthcheck:
      disable: true
    depends_on:
      collect: {condition: service_healthy}

volumes:
  kafka:
  clickhouse:
  grafana:
  provisioning:
