-- The countable part of each generation attempt, in time order. Where a request has several
-- sightings, all but one are overwritten by a superseded row, and that one by a row with the
-- caller's labels. No redelivery can undo either.
CREATE TABLE IF NOT EXISTS usage (
    time DateTime('UTC') CODEC(Delta, ZSTD(1)),
    key Int64,
    sighting UInt32,
    revision UInt8 COMMENT '0 as seen, 1 relabelled, 2 superseded',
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
    web_searches UInt32 CODEC(T64, LZ4),
    iterations Array(String) COMMENT 'Empty where the top level says it all',
    refused Bool,
    stop_category LowCardinality(String)
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (time, key, sighting)
TTL day + INTERVAL 66 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS exchanges_to_usage TO usage AS
SELECT
    time, key, sighting, conversation, conversation_id, service, version, model, tenant, tags,
    provider, regional, service_tier, speed, inference_geo,
    status = 200 AND error_type = '' AS succeeded,
    has(betas, 'thinking-binding-controls-2026-08-01') AS reporting_beta,
    mismatch_behavior, input_tokens, output_tokens, cache_read_tokens,
    cache_write_5m_tokens, cache_write_1h_tokens, web_searches,
    if(length(e.iterations) = 1 AND e.iterations[1] LIKE 'message,%', [], e.iterations) AS iterations,
    stop_reason = 'refusal' AS refused,
    stop_category
FROM exchanges AS e
WHERE operation = 'generate';

CREATE VIEW IF NOT EXISTS requests AS
SELECT * EXCEPT (sighting, revision, day) FROM usage FINAL WHERE revision < 2;

-- USD a token, for each price class and day that has been seen. Python works them out: see
-- processors/store/pricing.py.
CREATE TABLE IF NOT EXISTS rates (
    price_key UInt64,
    day Date,
    model String,
    provider String,
    regional Bool,
    service_tier String,
    speed String,
    inference_geo String,
    long_context UInt8,
    refusal String,
    priced Bool,
    input Float64,
    output Float64,
    cache_read Float64,
    cache_write_5m Float64,
    cache_write_1h Float64,
    web_searches Float64,
    pending Bool COMMENT 'It has changed, and sums made with the old rates may remain',
    as_of DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(as_of)
ORDER BY price_key
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- One row for each pass of a request, as processors/prices/passes.py splits them. Pass 0 is the top
-- level, which every request has; the others are its `iterations`.
CREATE VIEW IF NOT EXISTS passes AS
WITH
    arrayExists(text -> text LIKE 'fallback_message,%', iterations) AS fell_back,
    arrayMap(text -> text LIKE 'fallback_message,%' OR text LIKE 'message,%' AND (
        NOT fell_back OR has(['', model], splitByChar(',', text)[2])
    ), iterations) AS in_top_level,
    arraySum(in_top_level) > 1 AS itemized,
    pass = 0 AND NOT itemized AS top,
    splitByChar(',', iterations[pass]) AS fields,
    input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens AS prompt,
    if(pass = 0, refused AND r.output_tokens <= 1,
        fields[1] = 'message' AND NOT in_top_level[pass] AND output_tokens <= 1) AS refused_outright
SELECT
    time, key, pass, conversation, conversation_id, service, version, model, tenant, tags,
    succeeded, reporting_beta, mismatch_behavior,
    if(top, r.input_tokens, toUInt32OrZero(fields[3])) AS input_tokens,
    if(top, r.output_tokens, toUInt32OrZero(fields[4])) AS output_tokens,
    if(top, r.cache_read_tokens, toUInt32OrZero(fields[5])) AS cache_read_tokens,
    if(top, r.cache_write_5m_tokens, toUInt32OrZero(fields[6])) AS cache_write_5m_tokens,
    if(top, r.cache_write_1h_tokens, toUInt32OrZero(fields[7])) AS cache_write_1h_tokens,
    if(pass = 0, r.web_searches, 0) AS web_searches,
    toDate(time) AS day,
    if(fields[2] = '', model, fields[2]) AS pass_model,
    provider, regional, service_tier, speed, inference_geo,
    toUInt8((prompt > 100000) + (prompt > 200000)) AS long_context,
    if(refused_outright, if(stop_category = '', 'uncategorized', stop_category), '') AS refusal,
    cityHash64(day, pass_model, provider, regional, service_tier, speed, inference_geo,
        long_context, refusal) AS price_key
FROM requests AS r
ARRAY JOIN range(length(iterations) + 1) AS pass
WHERE pass = 0 OR itemized OR NOT in_top_level[pass];

-- `cost_usd` is 0 where `unpriced`. `uncached_usd` is what the prompt would cost with no cache.
CREATE VIEW IF NOT EXISTS charges AS
WITH input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens AS prompt
SELECT
    time, key, pass, conversation, conversation_id, service, version, model, tenant, tags,
    succeeded, reporting_beta, mismatch_behavior, input_tokens, output_tokens, cache_read_tokens,
    cache_write_5m_tokens, cache_write_1h_tokens, web_searches,
    NOT priced AND prompt + output_tokens + web_searches > 0 AS unpriced,
    input_tokens * input + output_tokens * output + cache_read_tokens * cache_read
        + cache_write_5m_tokens * cache_write_5m + cache_write_1h_tokens * cache_write_1h
        + web_searches * web_search AS cost_usd,
    prompt * input AS uncached_usd
FROM passes
LEFT JOIN (
    SELECT price_key, priced, input, output, cache_read, cache_write_5m, cache_write_1h,
        web_searches AS web_search
    FROM rates FINAL
) AS rate USING (price_key);

-- `cost_usd` is NULL where any of the request's tokens has no price.
CREATE VIEW IF NOT EXISTS request_costs AS
SELECT
    time, key, conversation, conversation_id, service, version, model, tenant, tags, succeeded,
    sum(c.input_tokens) AS input_tokens,
    sum(c.output_tokens) AS output_tokens,
    sum(c.cache_read_tokens) AS cache_read_tokens,
    sum(c.cache_write_5m_tokens) AS cache_write_5m_tokens,
    sum(c.cache_write_1h_tokens) AS cache_write_1h_tokens,
    if(max(unpriced), NULL, sum(c.cost_usd)) AS cost_usd
FROM charges AS c
GROUP BY time, key, conversation, conversation_id, service, version, model, tenant, tags, succeeded;

-- Five minutes of `charges`, summed by group. A bucket is one row, so that computing it again
-- replaces all its groups at once. Tenants and tags can make many groups, so each bucket is kept
-- both with and without them. See processors/store/rollup.py.
CREATE TABLE IF NOT EXISTS usage_buckets (
    by_label UInt8,
    time DateTime('UTC'),
    as_of DateTime64(6, 'UTC'),
    groups Nested(
        service LowCardinality(String),
        version LowCardinality(String),
        model LowCardinality(String),
        tenant LowCardinality(String),
        tags Array(LowCardinality(String)),
        requests UInt64,
        failed UInt64,
        without_beta UInt64,
        behavior_unset UInt64,
        unpriced_requests UInt64,
        input_tokens UInt64,
        output_tokens UInt64,
        cache_read_tokens UInt64,
        cache_write_5m_tokens UInt64,
        cache_write_1h_tokens UInt64,
        web_searches UInt64,
        cost_usd Float64,
        uncached_usd Float64
    )
)
ENGINE = ReplacingMergeTree(as_of)
ORDER BY (by_label, time)
TTL toDateTime(as_of) + INTERVAL 65 DAY
SETTINGS index_granularity = 128,
    fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS usage_rollup AS
SELECT
    time, service, version, model,
    requests, failed, without_beta, behavior_unset, unpriced_requests, input_tokens, output_tokens,
    cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens, web_searches,
    cost_usd, uncached_usd
FROM usage_buckets FINAL
ARRAY JOIN
    groups.service AS service,
    groups.version AS version,
    groups.model AS model,
    groups.requests AS requests,
    groups.failed AS failed,
    groups.without_beta AS without_beta,
    groups.behavior_unset AS behavior_unset,
    groups.unpriced_requests AS unpriced_requests,
    groups.input_tokens AS input_tokens,
    groups.output_tokens AS output_tokens,
    groups.cache_read_tokens AS cache_read_tokens,
    groups.cache_write_5m_tokens AS cache_write_5m_tokens,
    groups.cache_write_1h_tokens AS cache_write_1h_tokens,
    groups.web_searches AS web_searches,
    groups.cost_usd AS cost_usd,
    groups.uncached_usd AS uncached_usd
WHERE by_label = 0;

CREATE VIEW IF NOT EXISTS usage_by_label AS
SELECT
    time, service, version, model, tenant, tags,
    requests, failed, without_beta, behavior_unset, unpriced_requests, input_tokens, output_tokens,
    cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens, web_searches,
    cost_usd, uncached_usd
FROM usage_buckets FINAL
ARRAY JOIN
    groups.service AS service,
    groups.version AS version,
    groups.model AS model,
    groups.tenant AS tenant,
    groups.tags AS tags,
    groups.requests AS requests,
    groups.failed AS failed,
    groups.without_beta AS without_beta,
    groups.behavior_unset AS behavior_unset,
    groups.unpriced_requests AS unpriced_requests,
    groups.input_tokens AS input_tokens,
    groups.output_tokens AS output_tokens,
    groups.cache_read_tokens AS cache_read_tokens,
    groups.cache_write_5m_tokens AS cache_write_5m_tokens,
    groups.cache_write_1h_tokens AS cache_write_1h_tokens,
    groups.web_searches AS web_searches,
    groups.cost_usd AS cost_usd,
    groups.uncached_usd AS uncached_usd
WHERE by_label = 1;
