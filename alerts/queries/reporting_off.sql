SELECT service, toString(sum(u.without_beta)) AS without_beta,
    toString(sum(u.behavior_unset)) AS behavior_unset,
    sum(greatest(u.without_beta, u.behavior_unset)) AS value
FROM {{ database }}.usage_rollup AS u
WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
    AND model IN (SELECT model FROM {{ database }}.checked_models FINAL WHERE runs_check)
GROUP BY service
HAVING value > 0
