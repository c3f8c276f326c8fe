SELECT service, cause, argMax(m.fix, time) AS fix, argMax(incident, time) AS example,
    toString(value) AS requests, count() AS value
FROM {{ database }}.mismatches AS m
WHERE cause IN ('producer_unseen', 'not_comparable', 'unexplained')
    AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms
GROUP BY service, cause
