SELECT arrayJoin(tasks) AS task, 'Its log has the error.' AS error, count() AS value
FROM (
    SELECT argMax(failing, time) AS tasks
    FROM {{ database }}.pipeline_health
    WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
    GROUP BY processor
)
GROUP BY task
