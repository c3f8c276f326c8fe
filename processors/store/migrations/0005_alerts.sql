-- How each incident first looked. Alerts take their labels from here, so that a later analysis
-- cannot make a known incident look new. One that began with no cause gets a second row with it.
CREATE TABLE IF NOT EXISTS openings (
    id UInt64 COMMENT 'A hash of incident, and of whether the API reported it',
    attributed Bool,
    earliness UInt128 COMMENT 'Greater for what was found sooner, then for what happened sooner',
    ingested DateTime64(3, 'UTC'),
    grouping UInt64 COMMENT 'A hash of service, reason, cause and place',
    incident String,
    service LowCardinality(String),
    version LowCardinality(String),
    model LowCardinality(String),
    reason LowCardinality(String),
    outcome LowCardinality(String),
    cause LowCardinality(String),
    place LowCardinality(String),
    first_changed String,
    detail String,
    fix LowCardinality(String),
    request_id String,
    trace_id String
)
ENGINE = ReplacingMergeTree(earliness)
ORDER BY (id, attributed)
TTL toDateTime(ingested) + INTERVAL 65 DAY
SETTINGS index_granularity = 256,
    fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS findings_to_openings TO openings AS
SELECT
    cityHash64(incident, outcome = 'unreported') AS id,
    cause != 'producer_unseen' AS attributed,
    bitNot(bitShiftLeft(toUInt128(toUnixTimestamp64Micro(now64(6))), 76)
        + bitShiftLeft(toUInt128(toUnixTimestamp64Micro(time)), 24)
        + toUInt128(bitAnd(key, 0xFFFFFF))) AS earliness,
    cityHash64(service, reason, cause, place) AS grouping,
    ingested, incident, service, version, model, reason, outcome, cause, place, first_changed,
    detail, fix, request_id, trace_id
FROM findings
WHERE type = 'mismatch' AND NOT deleted AND NOT has(tags, 'backfill');

-- What a contact last accepted about a group. See alerts/notifier/ledger.py.
CREATE TABLE IF NOT EXISTS notifications (
    contact LowCardinality(String),
    rule LowCardinality(String),
    group_key String,
    time DateTime64(3, 'UTC'),
    state String COMMENT 'JSON'
)
ENGINE = ReplacingMergeTree(time)
ORDER BY (contact, rule, group_key)
TTL toDateTime(time) + INTERVAL 65 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

-- When a contact was last owed nothing by a rule.
CREATE TABLE IF NOT EXISTS notified_until (
    contact LowCardinality(String),
    rule LowCardinality(String),
    time DateTime64(3, 'UTC')
)
ENGINE = ReplacingMergeTree(time)
ORDER BY (contact, rule)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS snoozes (
    labels String COMMENT 'A JSON object with sorted keys',
    until DateTime64(3, 'UTC'),
    as_of DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(as_of)
ORDER BY labels
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
