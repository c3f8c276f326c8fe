-- Keeps how each incident, and each further edit in it, first looked, for alerts.
{% from 'problems.jinja' import conversation_name %}
SELECT
    cityHash64(incident, outcome = 'unreported') AS id,
    cause != 'producer_unseen' AS attributed,
    cityHash64(cause, place) AS edit,
    bitNot(bitShiftLeft(toUInt128(toUnixTimestamp64Micro(now64(6))), 76)
        + bitShiftLeft(toUInt128(toUnixTimestamp64Micro(time)), 24)
        + toUInt128(bitAnd(key, 0xFFFFFF))) AS earliness,
    problem_key, ingested, incident, {{ labels | reject('eq', 'tags') | join(', ') }},
    {{ conversation_name('f') }} AS conversation,
    reason, outcome, cause, place, first_changed, detail, fix, request_id, trace_id,
    call_site, framework, made_by
FROM findings AS f
WHERE type = 'mismatch' AND NOT deleted AND NOT has(tags, 'backfill')
