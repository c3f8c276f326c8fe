-- Keeps how each incident first looked, for alerts.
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
WHERE type = 'mismatch' AND NOT deleted AND NOT has(tags, 'backfill')
