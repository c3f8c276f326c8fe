{# A row for each of a group's newest incidents that opened in the window. The newest of all stays
   while any incident of the group repeats. So only a new incident can add a row, and only a new
   row notifies. #}
SELECT
    argMax(o.service, earliness) AS service,
    argMax(o.reason, earliness) AS reason,
    argMax(o.cause, earliness) AS cause,
    argMax(o.place, earliness) AS place,
    any(o.incident) AS incident,
    argMax(o.version, earliness) AS version,
    argMax(o.model, earliness) AS model,
    argMax(o.outcome, earliness) AS outcome,
    argMax(o.first_changed, earliness) AS first_changed,
    argMax(o.cause, (attributed, earliness) AS best) AS known_cause,
    argMax(o.first_changed, best) AS known_path,
    argMax(o.detail, best) AS detail,
    argMax(o.fix, best) AS fix,
    argMax(o.request_id, earliness) AS request_id,
    argMax(o.trace_id, earliness) AS trace_id,
    concat(service, if(version = '', '', ' '), version) AS deploy,
    concat(known_cause, if(known_path = '', '', ' at '), known_path) AS finding,
    concat(finding, if(detail = '', '', concat(' (', detail, ')'))) AS full_finding,
    toString(value) AS requests,
    toString(any(group_incidents)) AS incidents,
    toString(any(group_total)) AS total,
    ifNull(toDecimalString(any(group_usd), 4), '') AS wasted_usd,
    ifNull(concat('$', if(any(group_usd) < 1, wasted_usd, toDecimalString(any(group_usd), 2))),
        'unpriced') AS dollars,
    any(group_requests) AS value
FROM {{ database }}.openings AS o
JOIN (
    SELECT
        sum(events) AS group_requests,
        countIf(events > 0) AS group_incidents,
        count() AS group_total,
        sum(usd) AS group_usd,
        arrayJoin(arrayDistinct(arrayPushBack(
            groupArraySortedIf(100)((opening, id), events > 0 AND opened >= $__fromTime_ms).2,
            argMin(id, opening)
        ))) AS shown
    FROM (
        SELECT id, max(earliness) AS opening, argMax(grouping, earliness) AS first_grouping,
            min(ingested) AS opened
        FROM {{ database }}.openings
        WHERE {{ condition }} AND ingested <= $__toTime_ms
        GROUP BY id
    ) AS known
    LEFT JOIN (
        SELECT cityHash64(incident, outcome = 'unreported') AS id, count() AS events,
            sum(wasted_usd) AS usd
        FROM {{ database }}.mismatches
        WHERE {{ condition }}
            AND {{ recently_found }}
        GROUP BY id
    ) AS recent USING id
    GROUP BY first_grouping
    HAVING group_requests > 0
) AS firing ON o.id = firing.shown
GROUP BY o.id
ORDER BY max(earliness)
