-- `openings`, with the alert that each row belongs to. An incident is one alert, and each further
-- edit in it is another. A cause that is filled in or corrected later stays with the first.
{% from 'problems.jinja' import problem_id, severity %}
SELECT
    * EXCEPT (edit, grouping),
    {{ problem_id('problem_key') }} AS problem,
    {{ severity('reason', "outcome != 'unreported'", 'environment') }} AS severity,
    cityHash64(cause, place) AS edit,
    -- The low bits of `earliness` tell which request it was.
    if(NOT attributed
            OR edit = first_value(edit) OVER incident_by_age
            OR toUInt64(earliness) = first_value(toUInt64(earliness)) OVER incident_by_age,
        id, cityHash64(id, edit)) AS alert
FROM openings
WINDOW incident_by_age AS (PARTITION BY id ORDER BY attributed DESC, earliness DESC)
