-- The countable part of each generation attempt, in time order. Where a request has several
-- sightings, all but one are overwritten by a `superseded` row, which no redelivery can undo.
CREATE TABLE IF NOT EXISTS usage (
    time DateTime('UTC') CODEC(Delta, ZSTD(1)),
    key Int64,
    sighting UInt32,
    superseded UInt8,
    day Date DEFAULT today(),
    conversation Int64,
    conversation_id String,
    service LowCardinality(String),
    version LowCardinality(String),
    model LowCardinality(String),
    tenant LowCardinality(String),
    tags Array(LowCardinality(String)),
    provider LowCardinality(String),
    regional Bool,
    service_tier LowCardinality(String),
    speed LowCardinality(String),
    inference_geo LowCardinality(String),
    succeeded Bool,
    reporting_beta Bool,
    mismatch_behavior LowCardinality(String),
    input_tokens UInt32 CODEC(T64, LZ4),
    output_tokens UInt32 CODEC(T64, LZ4),
    cache_read_tokens UInt32 CODEC(T64, LZ4),
    cache_write_5m_tokens UInt32 CODEC(T64, LZ4),
    cache_write_1h_tokens UInt32 CODEC(T64, LZ4),
    web_searches UInt32 CODEC(T64, LZ4)
)
ENGINE = ReplacingMergeTree(superseded)
ORDER BY (time, key, sighting)
TTL day + INTERVAL 31 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS exchanges_to_usage TO usage AS
SELECT
    time, key, sighting, conversation, conversation_id, service, version, model, tenant, tags,
    provider, regional, service_tier, speed, inference_geo,
    status = 200 AND error_type = '' AS succeeded,
    has(betas, 'thinking-binding-controls-2026-08-01') AS reporting_beta,
    mismatch_behavior, input_tokens, output_tokens, cache_read_tokens,
    cache_write_5m_tokens, cache_write_1h_tokens, web_searches
FROM exchanges
WHERE operation = 'generate';

CREATE VIEW IF NOT EXISTS requests AS
SELECT * EXCEPT (sighting, superseded, day) FROM usage FINAL WHERE NOT superseded;

-- Five minutes of `requests`, summed by group. A bucket is one row, so that computing it again
-- replaces all its groups at once. See processors/store/rollup.py.
CREATE TABLE IF NOT EXISTS usage_buckets (
    time DateTime('UTC'),
    as_of DateTime64(6, 'UTC'),
    groups Nested(
        service LowCardinality(String),
        version LowCardinality(String),
        model LowCardinality(String),
        tenant LowCardinality(String),
        tags Array(LowCardinality(String)),
        provider LowCardinality(String),
        regional Bool,
        service_tier LowCardinality(String),
        speed LowCardinality(String),
        inference_geo LowCardinality(String),
        requests UInt64,
        failed UInt64,
        without_beta UInt64,
        behavior_unset UInt64,
        input_tokens UInt64,
        output_tokens UInt64,
        cache_read_tokens UInt64,
        cache_write_5m_tokens UInt64,
        cache_write_1h_tokens UInt64,
        web_searches UInt64
    )
)
ENGINE = ReplacingMergeTree(as_of)
ORDER BY time
TTL toDateTime(as_of) + INTERVAL 30 DAY
SETTINGS index_granularity = 128,
    fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS usage_rollup AS
SELECT
    time, service, version, model, tenant, tags,
    provider, regional, service_tier, speed, inference_geo,
    requests, failed, without_beta, behavior_unset, input_tokens, output_tokens,
    cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens, web_searches
FROM usage_buckets FINAL
ARRAY JOIN
    groups.service AS service,
    groups.version AS version,
    groups.model AS model,
    groups.tenant AS tenant,
    groups.tags AS tags,
    groups.provider AS provider,
    groups.regional AS regional,
    groups.service_tier AS service_tier,
    groups.speed AS speed,
    groups.inference_geo AS inference_geo,
    groups.requests AS requests,
    groups.failed AS failed,
    groups.without_beta AS without_beta,
    groups.behavior_unset AS behavior_unset,
    groups.input_tokens AS input_tokens,
    groups.output_tokens AS output_tokens,
    groups.cache_read_tokens AS cache_read_tokens,
    groups.cache_write_5m_tokens AS cache_write_5m_tokens,
    groups.cache_write_1h_tokens AS cache_write_1h_tokens,
    groups.web_searches AS web_searches;
