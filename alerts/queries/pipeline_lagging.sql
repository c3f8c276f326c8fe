SELECT 'processors' AS part, toString(value) AS seconds, toUInt64(max(lag_seconds)) AS value
FROM {{ database }}.pipeline_health
WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
HAVING value > 60
