-- Each processor writes one every ten seconds. Counts are since its heartbeat before.
CREATE TABLE IF NOT EXISTS heartbeats (
    time DateTime64(6, 'UTC') DEFAULT now64(6),
    writer UInt64,
    host LowCardinality(String),
    settled_until DateTime64(6, 'UTC') COMMENT 'All it stored before this is analysed and summed',
    closed Bool COMMENT 'It has stopped, and nothing of its work is left',
    adopted Bool COMMENT 'Written for it by the processor that finished its work',
    lag_seconds Float32,
    backlog UInt64,
    spans UInt64,
    dead_letters UInt64,
    refusals UInt64,
    analysis_errors UInt64
)
ENGINE = MergeTree
ORDER BY time
TTL toDateTime(time) + INTERVAL 65 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS pipeline_health AS
SELECT
    toDateTime(heartbeats.time) AS time, concat(host, '/', leftPad(lower(hex(toUInt16(writer))), 4, '0')) AS processor,
    lag_seconds, backlog, spans, dead_letters, refusals, analysis_errors
FROM heartbeats
WHERE NOT adopted;

-- A hook reports the running total of the spans that it had to drop.
CREATE TABLE IF NOT EXISTS drop_totals (
    time SimpleAggregateFunction(min, DateTime('UTC')) DEFAULT now(),
    service LowCardinality(String),
    instance String,
    total UInt64
)
ENGINE = AggregatingMergeTree
ORDER BY (service, instance, total)
TTL time + INTERVAL 65 DAY
SETTINGS materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS dropped_spans AS
SELECT
    first_reported AS time, service,
    toUInt64(total - lagInFrame(total) OVER (PARTITION BY service, instance ORDER BY total)) AS dropped
FROM (SELECT service, instance, total, min(time) AS first_reported FROM drop_totals GROUP BY ALL);
