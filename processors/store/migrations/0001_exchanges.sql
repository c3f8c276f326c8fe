-- Every sighting of every request, with a column for each field of core.exchange.Exchange.
-- Turns of a conversation repeat each other, so they are stored side by side, where they compress.
-- The few that the API found fault with are stored apart, so the analysis reads them in one go.
CREATE TABLE IF NOT EXISTS exchanges (
    received DateTime64(6, 'UTC'),
    writer UInt64 COMMENT 'The processor that stored it, and must analyse it',
    time DateTime('UTC') COMMENT 'When the request began, or failing that when it was received',
    sighting UInt32 COMMENT 'A hash of key and span_id',
    reported Bool COMMENT 'The API refused it or changed its input',
    time_ns Int64,
    duration_ns Int64,
    trace_id FixedString(16),
    span_id FixedString(8),
    service String,
    version String,
    key Int64,
    operation String,
    behind_gateway Bool,
    tenant String,
    tags Array(String),
    conversation_id String,
    provider String,
    regional Bool,
    request_model String,
    model String,
    betas Array(String),
    mismatch_behavior String,
    parameters Array(String),
    automatic_cache String,
    continues_thread Bool,
    recovery String,
    status Int64,
    error_type String,
    error_kind String,
    error_path String,
    diagnosis String,
    diagnosis_header String,
    request_id String,
    organization String,
    workspace String,
    stop_reason String,
    stop_category String,
    transformations Int64,
    transformation_types Array(String),
    transformation_reasons Array(String),
    transformation_paths Array(String),
    context_edits Int64,
    cache_miss_reason String,
    input_tokens Int64,
    output_tokens Int64,
    cache_read_tokens Int64,
    cache_write_5m_tokens Int64,
    cache_write_1h_tokens Int64,
    web_searches Int64,
    iterations Array(String),
    service_tier String,
    speed String,
    inference_geo String,
    fallback_credit String,
    format Int64,
    key_id Int64,
    length Int64,
    tools String,
    tool_names String,
    system String,
    system_lines String,
    messages String,
    reply String,
    bound_digest Int64,
    prefix_digest Int64,
    full_digest Int64,
    reply_links Array(Int64),
    previous_link Int64,
    last_thinking_link Int64,
    last_kept_link Int64,
    failing_link Int64,
    conversation Int64
)
ENGINE = ReplacingMergeTree
-- Naming `time` here lets a lookup skip the parts that cannot hold it, unopened.
PARTITION BY (toDate(received), toYear(time))
ORDER BY (reported, conversation, time, key, span_id)
TTL toDateTime(received) + INTERVAL 65 DAY
-- Small granules keep a lookup cheap. One file a part and few streams keep an insert cheap.
SETTINGS index_granularity = 64, min_bytes_for_wide_part = 268435456, auto_statistics_types = '',
    string_serialization_version = 'single_stream', write_marks_for_substreams_in_compact_parts = 0,
    ttl_only_drop_parts = 1,
    -- Merging more parts at a time rewrites each span fewer times. A backlog must not lower
    -- the most below that least, or merging would stop.
    min_parts_to_merge_at_once = 10,
    merge_selector_enable_heuristic_to_lower_max_parts_to_merge_at_once = 0,
    -- A day that is over is merged, which brings all the turns of a conversation together.
    min_age_to_force_merge_seconds = 3600, min_age_to_force_merge_on_partition_only = 1,
    enable_max_bytes_limit_for_min_age_to_force_merge = 1,
    fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

-- OTLP goes in here, as processors/store/ingest.py frames it.
CREATE TABLE IF NOT EXISTS otlp (
    writer UInt64,
    service String,
    version String,
    spans Array(Tuple(
        trace_id String,
        span_id String,
        start_ns UInt64,
        end_ns UInt64,
        attributes Array(Tuple(
            key String,
            value Tuple(
                string_value String,
                bool_value Bool,
                int_value Int64,
                array_value Tuple(values Array(Tuple(string_value String, int_value Int64)))
            )
        ))
    ))
)
ENGINE = Null;

-- An attribute that is absent, or of another type, reads as its default.
CREATE MATERIALIZED VIEW IF NOT EXISTS otlp_to_exchanges TO exchanges AS
SELECT
    now64(6, 'UTC') AS received,
    writer,
    -- A time that is missing, or over a day ahead, would land in a wrong partition of `links`.
    toDateTime(if(time_ns > 0 AND time_ns < (toUnixTimestamp(received) + 86400) * 1000000000,
        intDiv(time_ns, 1000000000), toUnixTimestamp(received)), 'UTC') AS time,
    toUInt32(cityHash64(key, span_id)) AS sighting,
    error_kind NOT IN ('', 'other') OR transformations > 0 AS reported,
    time_ns,
    greatest(end_ns - time_ns, 0) AS duration_ns,
    toFixedString(left(trace_bytes, 16), 16) AS trace_id,
    toFixedString(left(span_bytes, 8), 8) AS span_id,
    service,
    version,
    ints['prefixwatch.request.key'] AS key,
    transform(strings['prefixwatch.operation'], [''], ['generate']) AS operation,
    bools['prefixwatch.behind_gateway'] AS behind_gateway,
    strings['prefixwatch.tenant'] AS tenant,
    string_lists['prefixwatch.tags'] AS tags,
    strings['gen_ai.conversation.id'] AS conversation_id,
    strings['gen_ai.provider.name'] AS provider,
    bools['prefixwatch.regional'] AS regional,
    strings['gen_ai.request.model'] AS request_model,
    strings['prefixwatch.model'] AS model,
    string_lists['anthropic.beta'] AS betas,
    strings['anthropic.prefix_mismatch_behavior'] AS mismatch_behavior,
    string_lists['prefixwatch.parameters'] AS parameters,
    strings['prefixwatch.automatic_cache'] AS automatic_cache,
    bools['prefixwatch.continues_thread'] AS continues_thread,
    strings['prefixwatch.recovery'] AS recovery,
    ints['http.response.status_code'] AS status,
    strings['error.type'] AS error_type,
    strings['prefixwatch.error.kind'] AS error_kind,
    strings['prefixwatch.error.path'] AS error_path,
    strings['prefixwatch.error.diagnosis'] AS diagnosis,
    strings['anthropic.thinking_prefix_mismatch'] AS diagnosis_header,
    strings['anthropic.request.id'] AS request_id,
    strings['anthropic.organization.id'] AS organization,
    strings['anthropic.workspace.id'] AS workspace,
    strings['anthropic.message.stop_reason'] AS stop_reason,
    strings['anthropic.message.stop_details.category'] AS stop_category,
    -- 0 says that the API reported nothing wrong, so it must not come from a value of another type.
    if(mapContains(ints, 'anthropic.input_transformations.count' AS count_name)
        AND strings[count_name] = '', ints[count_name], -1) AS transformations,
    string_lists['anthropic.input_transformations.types'] AS transformation_types,
    string_lists['anthropic.input_transformations.reasons'] AS transformation_reasons,
    string_lists['anthropic.input_transformations.paths'] AS transformation_paths,
    ints['prefixwatch.context_edits'] AS context_edits,
    strings['anthropic.diagnostics.cache_miss_reason'] AS cache_miss_reason,
    ints['prefixwatch.usage.input'] AS input_tokens,
    ints['prefixwatch.usage.output'] AS output_tokens,
    ints['prefixwatch.usage.cache_read'] AS cache_read_tokens,
    ints['prefixwatch.usage.cache_write_5m'] AS cache_write_5m_tokens,
    ints['prefixwatch.usage.cache_write_1h'] AS cache_write_1h_tokens,
    ints['prefixwatch.usage.web_searches'] AS web_searches,
    string_lists['prefixwatch.usage.iterations'] AS iterations,
    strings['anthropic.response.service_tier'] AS service_tier,
    strings['prefixwatch.speed'] AS speed,
    strings['prefixwatch.inference_geo'] AS inference_geo,
    strings['prefixwatch.fallback_credit'] AS fallback_credit,
    ints['prefixwatch.fingerprint.format'] AS format,
    ints['prefixwatch.fingerprint.key_id'] AS key_id,
    ints['prefixwatch.fingerprint.length'] AS length,
    strings['prefixwatch.fingerprint.tools'] AS tools,
    strings['prefixwatch.fingerprint.tool_names'] AS tool_names,
    strings['prefixwatch.fingerprint.system'] AS system,
    strings['prefixwatch.fingerprint.system_lines'] AS system_lines,
    strings['prefixwatch.fingerprint.messages'] AS messages,
    strings['prefixwatch.fingerprint.reply'] AS reply,
    ints['prefixwatch.digest.bound'] AS bound_digest,
    ints['prefixwatch.digest.prefix'] AS prefix_digest,
    ints['prefixwatch.digest.full'] AS full_digest,
    int_lists['prefixwatch.link.reply'] AS reply_links,
    ints['prefixwatch.link.previous'] AS previous_link,
    ints['prefixwatch.link.last_thinking'] AS last_thinking_link,
    ints['prefixwatch.link.last_kept'] AS last_kept_link,
    ints['prefixwatch.link.failing'] AS failing_link,
    ints['prefixwatch.link.conversation'] AS conversation
FROM (
    SELECT
        writer, service, version,
        span.trace_id AS trace_bytes,
        span.span_id AS span_bytes,
        toInt64(span.start_ns) AS time_ns,
        toInt64(span.end_ns) AS end_ns,
        span.attributes.key AS names,
        mapFromArrays(names, span.attributes.value.string_value) AS strings,
        mapFromArrays(names, span.attributes.value.bool_value) AS bools,
        mapFromArrays(names, span.attributes.value.int_value) AS ints,
        mapFromArrays(names, span.attributes.value.array_value.values.string_value) AS string_lists,
        mapFromArrays(names, span.attributes.value.array_value.values.int_value) AS int_lists
    FROM otlp
    ARRAY JOIN spans AS span
)
WHERE key != 0;

-- Finds exchanges by link: `kind` is processors.analysis.pool.By. It also holds what tells whether
-- a successor is routine, so that the healthy path reads nothing else.
CREATE TABLE IF NOT EXISTS links (
    kind UInt8,
    value Int64,
    day Date,
    reported Bool,
    conversation Int64,
    time DateTime('UTC') CODEC(T64, LZ4),
    sighting UInt32,
    full_digest UInt32,
    model UInt32 CODEC(ZSTD(1)),
    cached_tokens UInt32 CODEC(T64, LZ4)
)
ENGINE = ReplacingMergeTree
PARTITION BY toYear(time)
ORDER BY (kind, value, sighting, time, day)
TTL day + INTERVAL 66 DAY
SETTINGS index_granularity = 1024, min_bytes_for_wide_part = 33554432, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS exchanges_to_links TO links AS
SELECT
    toUInt8(if(place <= 2, 4 - place, 1)) AS kind,
    value,
    toDate(received) AS day,
    reported,
    conversation,
    time,
    sighting,
    toUInt32(e.full_digest) * (kind = 1) AS full_digest,
    toUInt32(cityHash64(e.model)) * (kind = 1) AS model,
    toUInt32(cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens) * (kind = 1) AS cached_tokens
FROM exchanges AS e
ARRAY JOIN
    arrayConcat([key, previous_link], reply_links) AS value,
    range(1, length(reply_links) + 3) AS place
WHERE value != 0;
