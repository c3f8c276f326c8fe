SELECT contact, argMax(c.error, time) AS error, 1 AS value
FROM {{ database }}.contact_states AS c
WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
GROUP BY contact
HAVING error != ''
