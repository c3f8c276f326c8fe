{# A row for each of a group's newest incidents that opened in the window. The newest of all stays
   while any incident of the group repeats. So only a new incident can add a row, and only a new
   row notifies. For that, an incident never leaves the group that it opened in, but its text and
   counts are those of its cause as it is known now. #}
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
    argMax(o.place, best) AS known_place,
    argMax(o.first_changed, best) AS known_first_changed,
    argMax(o.detail, best) AS detail,
    argMax(o.fix, best) AS fix,
    argMax(o.request_id, earliness) AS request_id,
    argMax(o.trace_id, earliness) AS trace_id,
    concat(service, if(version = '', '', ' '), version) AS deploy,
    concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
    concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
        '. If the producer is only late, the incident link will show the cause, with no new alert'
    )) AS full_finding,
    toString(any(shown.2)) AS requests,
    toString(any(shown.3)) AS incidents,
    ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
    ifNull(concat('$', if(usd < 1, wasted_usd, toDecimalString(usd, 2))), 'unpriced') AS dollars,
    toString(any(group_active)) AS active,
    toString(any(group_total)) AS total,
    any(group_requests) AS value
FROM {{ database }}.openings AS o
JOIN (
    SELECT
        sum(events) AS group_requests,
        countIf(events > 0) AS group_active,
        count() AS group_total,
        arrayJoin(arrayPushBack(
            groupArraySortedIf(100)((opening, item), events > 0 AND opened >= $__fromTime_ms).2,
            argMin(item, opening)
        )) AS shown
    FROM (
        SELECT opening, opened, first_grouping, events,
            (id, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                sum(events_usd) OVER by_cause) AS item
        FROM (
            SELECT id, max(earliness) AS opening, min(ingested) AS opened,
                argMax(grouping, earliness) AS first_grouping,
                argMax(grouping, (attributed, earliness)) AS known_grouping
            FROM {{ database }}.openings
            WHERE {{ condition }} AND ingested <= $__toTime_ms
            GROUP BY id
        ) AS known
        LEFT JOIN (
            SELECT cityHash64(incident, outcome = 'unreported') AS id, count() AS events,
                sum(wasted_usd) AS events_usd
            FROM {{ database }}.mismatches
            WHERE {{ condition }} AND {{ recently_found }}
            GROUP BY id
        ) AS recent USING id
        WINDOW by_cause AS (PARTITION BY known_grouping)
    )
    GROUP BY first_grouping
    HAVING group_requests > 0
) AS firing ON o.id = firing.shown.1
GROUP BY o.id
ORDER BY max(earliness)
