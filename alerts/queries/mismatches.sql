{# A row for each of a problem's newest alerts that opened in the window: see the view
   incident_openings. The newest of all stays while any incident of the problem repeats. So only a
   new incident or a new edit can add a row, and only a new row notifies. For that, an alert never
   leaves the problem that it opened in, but its text and counts are those of its cause as it is
   known now. #}
{% from 'text.jinja' import deploy, dollars, whose_code %}
SELECT
{% for name in dimensions + ('severity', 'problem', 'reason', 'cause', 'place', 'incident',
    'conversation', 'outcome', 'first_changed', 'request_id', 'trace_id') %}
    argMax(o.{{ name }}, earliness) AS {{ name }},
{% endfor %}
{% for name in ('problem', 'cause', 'place', 'first_changed') %}
    argMax(o.{{ name }}, (attributed, earliness)) AS known_{{ name }},
{% endfor %}
{% for name in ('detail', 'fix', 'call_site', 'made_by', 'framework') %}
    argMax(o.{{ name }}, (attributed, earliness)) AS {{ name }},
{% endfor %}
    {{ deploy() }} AS deploy,
    {{ whose_code() }} AS whose_code,
    concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
    concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
        '. If the producer is only late, the incident link will show the cause, with no new alert'
    )) AS full_finding,
    toString(any(shown.2)) AS requests,
    toString(any(shown.3)) AS incidents,
    ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
    {{ dollars('usd') }} AS dollars,
    toString(any(group_active)) AS active,
    toString(any(group_total)) AS total,
    any(group_requests) AS value
FROM (
    SELECT * FROM {{ database }}.incident_openings WHERE {{ condition }} AND ingested <= $__toTime_ms
) AS o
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
        SELECT opening, opened, first_problem, events,
            (alert, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                sum(events_usd) OVER by_cause) AS item
        FROM (
            SELECT alert, max(earliest) AS opening, min(found) AS opened,
                argMax(its_problem, earliest) AS first_problem,
                argMax(its_problem, (has_cause, earliest)) AS known_problem,
                sum(failed) AS events, sum(failed_usd) AS events_usd
            FROM (
                SELECT id, edit, argMax(o.alert, earliness) AS alert, max(earliness) AS earliest,
                    min(ingested) AS found, max(attributed) AS has_cause,
                    argMax(problem_key, earliness) AS its_problem
                FROM {{ database }}.incident_openings AS o
                WHERE {{ condition }} AND ingested <= $__toTime_ms
                GROUP BY id, edit
            ) AS edits
            LEFT JOIN (
                SELECT cityHash64(incident, outcome = 'unreported') AS id,
                    cityHash64(cause, place) AS edit, count() AS failed, sum(wasted_usd) AS failed_usd
                FROM {{ database }}.mismatches
                WHERE {{ condition }} AND {{ recently_found }}
                GROUP BY id, edit
            ) AS recent USING (id, edit)
            GROUP BY alert
        )
        WINDOW by_cause AS (PARTITION BY known_problem)
    )
    GROUP BY first_problem
    HAVING group_requests > 0
) AS firing ON o.alert = firing.shown.1
GROUP BY o.alert
ORDER BY max(earliness)
