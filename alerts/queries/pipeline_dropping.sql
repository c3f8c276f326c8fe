SELECT loss, origin, toString(value) AS lost, sum(amount) AS value
FROM (
    SELECT 'dropped_spans' AS loss, toString(service) AS origin, time, dropped AS amount
    FROM {{ database }}.dropped_spans
    UNION ALL
    SELECT loss, 'processors' AS origin, time, amount
    FROM {{ database }}.pipeline_health
    ARRAY JOIN ['dead_letters', 'analysis_errors', 'expired_records'] AS loss,
        [dead_letters, analysis_errors, expired_records] AS amount
)
WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND amount > 0
GROUP BY loss, origin
