{# Only where spans came in every half hour of a whole day: elsewhere, a pause is ordinary. #}
SELECT 'spans' AS part, toString(max(last)) AS since,
    dateDiff('minute', max(last), $__toTime_ms) AS value
FROM (
    SELECT max(time) AS last
    FROM {{ database }}.pipeline_health
    WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND spans > 0
    GROUP BY toStartOfInterval(time, INTERVAL 30 MINUTE)
    ORDER BY last DESC
    LIMIT 48
)
HAVING count() = 48 AND max(last) - min(last) < 86400 AND value >= 30
