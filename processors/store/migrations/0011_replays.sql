-- What the cache replay found in one day of one service. It is one row, so that replaying the day
-- again replaces all its cells at once. Like `usage_buckets`, it is kept both with and without the
-- labels that have many values. See processors/pipeline/replays.py.
CREATE TABLE IF NOT EXISTS replays (
    by_label UInt8,
    day Date,
    service String,
    as_of DateTime64(6, 'UTC') COMMENT 'When the replay began',
    inputs String COMMENT 'Changes when the usage or the misses of the day do',
    cells Nested(
        time DateTime('UTC'),
        environment LowCardinality(String),
        version LowCardinality(String),
        model LowCardinality(String),
        tenant LowCardinality(String),
        tags Array(LowCardinality(String)),
        conversation Int64,
        conversation_id String,
        call_site LowCardinality(String),
        kind LowCardinality(String),
        detail LowCardinality(String),
        fix LowCardinality(String),
        request_id String,
        requests Float64,
        unpriced Float64,
        tokens Float64,
        saving_usd Float64,
        variance Float64,
        further_usd Float64,
        further_tokens Float64,
        cost_usd Float64,
        all_requests Float64,
        sampled_requests Float64,
        replayed_tokens Float64,
        cost_5m_usd Float64,
        cost_1h_usd Float64,
        written_5m Float64,
        written_1h Float64,
        gaps Float64,
        long_gaps Float64,
        dropped_turns Float64,
        dropped_output Float64,
        dropped_seconds Float64,
        healthy_turns Float64,
        healthy_output Float64,
        healthy_seconds Float64
    )
)
ENGINE = ReplacingMergeTree(as_of)
ORDER BY (by_label, day, service)
TTL toDateTime(as_of) + INTERVAL 65 DAY
SETTINGS index_granularity = 64, materialize_ttl_recalculate_only = 1;
