SELECT 'processors' AS part, 1 AS value
FROM {{ database }}.pipeline_health
WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
HAVING count() = 0
