{# A row for each problem that people hear of. Grafana notifies when a label changes, so `stage`
   changes only when the problem regresses or gets worse. Problems that began together with many
   others share a `wave`, and so a notification. #}
{% from 'text.jinja' import deploy, dollars, whose_code %}
SELECT
    problem, service, environment, kind, cause, place, state, severity, wave,
    concat(closed, ' ', rejecting, ' ', surge) AS stage,
    toString(ifNull(toUnixTimestamp64Milli(resolved_at), 0)) AS closed,
    toString(toUInt8(p.rejecting)) AS rejecting,
    toString(p.surge) AS surge,
    toString(toUnixTimestamp64Milli(p.first_seen)) AS began,
    toString(toUnixTimestamp64Milli(last_found)) AS found,
    resolved_in,
    by_version[1].2 AS version,
    arrayStringConcat(arrayMap(each -> concat(if(each.2 = '', 'none', each.2), ': ',
        toString(each.1)), arraySlice(by_version, 1, 5)), ', ') AS versions,
{% for name in ('first_changed', 'detail', 'incident', 'request_id', 'trace_id', 'tenant',
    'conversation', 'call_site', 'made_by', 'framework') %}
    latest_{{ name }} AS {{ name }},
{% endfor %}
    concat(rollout_advice, latest_fix) AS fix,
    {{ deploy() }} AS deploy,
    {{ whose_code() }} AS whose_code,
    concat(cause, if(place = '', '', ' at '), place) AS finding,
    concat('Latest: ', arrayStringConcat(arrayFilter(part -> part != '', [
        first_changed, detail, request_id, if(tenant = '', '', concat('tenant ', tenant)),
        if(conversation = '', '', concat('conversation ', conversation))
    ]), '; '), '.') AS example,
    toString(failed) AS requests,
    toString(refused) AS rejected,
    toString(incident_count) AS incidents,
    toString(conversation_count) AS conversations,
    toString(tenant_count) AS tenants,
    ifNull(toDecimalString(usd, 4), '') AS wasted_usd,
    {{ dollars('usd') }} AS dollars,
    greatest(failed, 1) AS value
FROM (
    SELECT * FROM (
        SELECT *, if(
            uniqExact(service) OVER (
                ORDER BY toUInt32(first_seen) RANGE BETWEEN 60 PRECEDING AND 10 FOLLOWING
            ) >= 5,
            concat('many at ', toString(toStartOfHour(first_seen))), problem
        ) AS wave
        FROM {{ database }}.problems WHERE severity != 'info'
    )
    WHERE {{ condition }}
) AS p
LEFT JOIN (
    SELECT problem_key, uniqExact(key) AS failed, countIf(outcome = 'rejected') AS refused,
        uniqExactIf(incident, incident != '') AS incident_count,
        uniqExact(conversation_hash) AS conversation_count,
        uniqExactIf(tenant, tenant != '') AS tenant_count,
        sum(wasted_usd) AS usd,
{% for name in ('first_changed', 'detail', 'fix', 'incident', 'request_id', 'trace_id', 'tenant',
    'conversation', 'call_site', 'made_by', 'framework') %}
        argMax({{ name }}, (own, time, key)) AS latest_{{ name }},
{% endfor %}
        arrayReverseSort(arrayZip(
            (sumMap([toString(version)], [1]) AS counts).2, counts.1)) AS by_version
    FROM {{ database }}.failures
    WHERE type != 'cache_miss' AND {{ recently_found }}
    GROUP BY problem_key
) AS recent USING (problem_key)
