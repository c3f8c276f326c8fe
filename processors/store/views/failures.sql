-- Each mismatch, warning and cache miss, with the problem that it belongs to.
{% from 'problems.jinja' import conversation_name, own, problem_id %}
SELECT
    {{ problem_id('problem_key') }} AS problem, problem_key,
    type, time, ingested, key, {{ labels | join(', ') }},
    problem_kind AS kind, problem_cause AS cause, problem_place AS place,
    {{ own() }} AS own,
    toLowCardinality(multiIf(
        type = 'mismatch', f.outcome,
        type = 'cache_miss', 'missed',
        f.rejected, 'rejected',
        'warned'
    )) AS outcome,
    {{ conversation_name('f') }} AS conversation,
    f.conversation AS conversation_key,
    -- Counting these is cheaper than counting names.
    if(conversation_id = '', toUInt64(f.conversation), cityHash64(conversation_id)) AS conversation_hash,
    incident, request_id, trace_id, first_changed, detail, fix, producer_key, producer_version,
    call_site, producer_call_site, framework, made_by, wasted_usd,
    JSONExtractString(finding, 'for_now') AS for_now
FROM findings AS f FINAL
-- A mismatch bears the cost of the cache miss that it caused, and both are one thing to fix.
WHERE NOT deleted AND (type != 'cache_miss' OR incident = '')
