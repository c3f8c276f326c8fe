-- Misses and opportunities together, with no dollar twice. Sum the rows of a service, call site,
-- kind and fix: single rows can be negative, as a first write is. A miss that only a longer TTL
-- would end is left out, because the opportunity has what that TTL would really save. So is
-- a miss that no fix would save: see processors/prices/avoidable.py.
SELECT
    toDateTime(time, 'UTC') AS time, {{ coarse_labels | join(', ') }}, call_site, cause AS kind,
    true AS measured, wasted_usd AS saving_usd, toFloat64(1) AS requests, request_id, detail, fix
FROM cache_misses
WHERE cause NOT IN ('ttl_expired', 'ttl_downgraded')
    AND NOT hasAny([cause, edit, also], ['cheaper_model', 'agent_switched'])
UNION ALL
SELECT
    time, {{ coarse_labels | join(', ') }}, call_site, kind,
    false, if(unpriced >= requests, NULL, saving_usd), requests, request_id, detail, fix
FROM replayed
WHERE kind != ''
