SELECT 'storage' AS part, formatReadableSize(argMax(disk_free_bytes, time)) AS free, 1 AS value
FROM {{ database }}.pipeline_health
WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
HAVING max(disk_low)
