-- Which problem a finding belongs to. A problem's id is made from `problem_key` and is in users'
-- tickets and snoozes, so these expressions must never change.
ALTER TABLE findings
    ADD COLUMN IF NOT EXISTS problem_kind LowCardinality(String)
        MATERIALIZED multiIf(type = 'mismatch', reason, type = 'warning', kind, 'cache_miss'),
    ADD COLUMN IF NOT EXISTS problem_cause LowCardinality(String)
        MATERIALIZED if(cause = '', kind, cause),
    ADD COLUMN IF NOT EXISTS problem_place LowCardinality(String)
        MATERIALIZED multiIf(place != '', place, parameter != '', parameter,
            replaceRegexpAll(path, '[.][0-9]+', '')),
    ADD COLUMN IF NOT EXISTS problem_key UInt64
        MATERIALIZED bitShiftRight(
            cityHash64(service, environment, problem_kind, problem_cause, problem_place), 16);

-- A cache miss whose cost a mismatch bears now names that mismatch's incident.
INSERT INTO findings
SELECT miss.* REPLACE (bearer.incident AS incident, miss.as_of + toIntervalMicrosecond(1) AS as_of)
FROM (SELECT * FROM findings FINAL WHERE type = 'cache_miss' AND NOT deleted AND incident = '') AS miss
JOIN (
    SELECT key, any(incident) AS incident FROM findings FINAL
    WHERE type = 'mismatch' AND NOT deleted AND missed_tokens > 0 GROUP BY key
) AS bearer ON miss.key = bearer.key;

-- An incident now opens once for each edit in it, so that a second edit alerts too.
ALTER TABLE openings
    ADD COLUMN IF NOT EXISTS edit UInt64 COMMENT 'A hash of cause and place, or 0 in older rows',
    MODIFY ORDER BY (id, attributed, edit);

ALTER TABLE openings
    ADD COLUMN IF NOT EXISTS problem_key UInt64 DEFAULT bitShiftRight(
        cityHash64(service, '', reason, cause, place), 16),
    ADD COLUMN IF NOT EXISTS environment LowCardinality(String),
    ADD COLUMN IF NOT EXISTS tenant String,
    ADD COLUMN IF NOT EXISTS conversation String COMMENT 'As reports show it',
    ADD COLUMN IF NOT EXISTS call_site LowCardinality(String),
    ADD COLUMN IF NOT EXISTS framework LowCardinality(String),
    ADD COLUMN IF NOT EXISTS made_by LowCardinality(String);

-- When each deploy had traffic. It orders versions, and tells a quiet problem from a silent service.
CREATE TABLE IF NOT EXISTS service_hours (
    service LowCardinality(String),
    environment LowCardinality(String),
    version LowCardinality(String),
    hour DateTime('UTC'),
    first_seen SimpleAggregateFunction(min, DateTime64(6, 'UTC')),
    last_success SimpleAggregateFunction(max, DateTime('UTC')) COMMENT '0 if every request failed',
    written SimpleAggregateFunction(max, DateTime('UTC')) DEFAULT now()
)
ENGINE = AggregatingMergeTree
ORDER BY (service, environment, version, hour)
TTL written + INTERVAL 65 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

INSERT INTO service_hours
SELECT service, environment, version, toStartOfHour(time) AS hour, min(time),
    maxIf(time, succeeded), toDateTime(max(day) + 1, 'UTC')
FROM usage
GROUP BY service, environment, version, hour;

-- Whether each model that has been seen runs the prefix check, as the analysis decides it.
CREATE TABLE IF NOT EXISTS checked_models (
    model String,
    runs_check Bool,
    as_of DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(as_of)
ORDER BY model
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The last time that someone resolved or reopened each problem.
CREATE TABLE IF NOT EXISTS resolutions (
    problem_key UInt64,
    version String COMMENT 'The deploy that has the fix, if one was named',
    reopened Bool,
    as_of DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(as_of)
ORDER BY problem_key
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- How bad a problem was when it was snoozed, since the snooze ends if it gets worse.
ALTER TABLE snoozes
    ADD COLUMN IF NOT EXISTS was_rejecting Bool,
    ADD COLUMN IF NOT EXISTS was_peak UInt64;

-- Whether each contact took the last notification that was sent to it.
CREATE TABLE IF NOT EXISTS contact_states (
    contact LowCardinality(String),
    time DateTime64(6, 'UTC'),
    error String COMMENT 'Empty if it did',
    failing_since Nullable(DateTime64(6, 'UTC'))
)
ENGINE = ReplacingMergeTree(time)
ORDER BY contact
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Conversations that open with the same question and answer share a `conversation`. Counting first
-- turns says how many there were.
ALTER TABLE usage ADD COLUMN IF NOT EXISTS first_turn Bool;
