SELECT service, environment, cause, argMax(m.fix, time) AS fix, argMax(incident, time) AS example,
    toString(value) AS requests, count() AS value
FROM {{ database }}.mismatches AS m
WHERE cause IN {{ unattributed }}
    AND {{ recently_found }}
GROUP BY service, environment, cause
