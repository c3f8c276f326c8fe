SELECT 'storage' AS part, toString(value) AS parts, max(damaged_parts) AS value
FROM {{ database }}.pipeline_health
WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
HAVING value > 0
