-- One row for each mismatch, warning and cache miss. The analysis that began last wins, and it
-- marks what no longer holds as deleted.
CREATE TABLE IF NOT EXISTS findings (
    type Enum8('mismatch' = 1, 'warning' = 2, 'cache_miss' = 3),
    time DateTime64(6, 'UTC'),
    key Int64,
    name LowCardinality(String) COMMENT 'Tells apart the findings of one type for one request',
    as_of DateTime64(6, 'UTC'),
    deleted Bool,
    ingested DateTime64(3, 'UTC') DEFAULT now64(3),
    service LowCardinality(String),
    version LowCardinality(String),
    model LowCardinality(String),
    tenant String,
    tags Array(String),
    trace_id String,
    request_id String,
    conversation Int64,
    conversation_id String,
    reason LowCardinality(String),
    kind LowCardinality(String),
    outcome LowCardinality(String),
    incident String,
    cause LowCardinality(String),
    first_changed String,
    place LowCardinality(String) DEFAULT replaceRegexpAll(first_changed, '[.][0-9]+', ''),
    changes Array(String),
    block_path String,
    blocks UInt32,
    path String,
    detail String,
    fix LowCardinality(String),
    api_diagnosis String,
    producer_key Int64,
    producer_request_id String,
    producer_service LowCardinality(String),
    producer_version LowCardinality(String),
    missed_tokens Int64,
    wasted_usd Nullable(Float64) DEFAULT 0,
    estimated Bool,
    edit LowCardinality(String),
    parameter LowCardinality(String),
    also LowCardinality(String),
    cost_usd Float64,
    prompt_tokens Int64,
    cache_read_tokens Int64,
    finding String COMMENT 'The whole finding as JSON' CODEC(ZSTD(1)),
    INDEX by_ingested ingested TYPE minmax GRANULARITY 1,
    INDEX by_key key TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_incident incident TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(as_of)
ORDER BY (type, time, key, name)
TTL toDateTime(ingested) + INTERVAL 65 DAY
SETTINGS index_granularity = 2048,
    fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

-- The request `key` is analysed again when an exchange arrives that has this link.
-- With key 0, it is the newcomer that must be analysed: it continues a stale request.
CREATE TABLE IF NOT EXISTS awaits (
    value Int64,
    kind UInt8,
    key Int64,
    day Date DEFAULT today()
)
ENGINE = ReplacingMergeTree
ORDER BY (value, kind, key)
TTL day + INTERVAL 66 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS mismatches AS
SELECT
    time, ingested, key, service, version, model, tenant, tags, trace_id, request_id,
    conversation, conversation_id, reason, outcome, incident, cause, first_changed, place, changes,
    block_path, blocks, detail, fix, api_diagnosis,
    producer_key, producer_request_id, producer_service, producer_version,
    missed_tokens, wasted_usd, finding
FROM findings FINAL
WHERE type = 'mismatch' AND NOT deleted;

CREATE VIEW IF NOT EXISTS warnings AS
SELECT
    time, ingested, key, service, version, model, tenant, tags, trace_id, request_id,
    conversation, conversation_id, kind, path, cause, first_changed, place, detail, fix, finding
FROM findings FINAL
WHERE type = 'warning' AND NOT deleted;

CREATE VIEW IF NOT EXISTS cache_misses AS
SELECT
    time, ingested, key, service, version, model, tenant, tags, trace_id, request_id,
    conversation, conversation_id, cause, first_changed, place, edit, parameter, detail, fix,
    api_diagnosis, missed_tokens, wasted_usd, estimated, also,
    cost_usd, prompt_tokens, cache_read_tokens, finding
FROM findings FINAL
WHERE type = 'cache_miss' AND NOT deleted;
