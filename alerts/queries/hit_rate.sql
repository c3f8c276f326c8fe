{# Each version against the one before it, once both have enough requests to judge by. #}
SELECT service, environment, version, previous_version,
    toDecimalString(100 * rate, 0) AS percent,
    toDecimalString(100 * previous_rate, 0) AS previous_percent,
    round(100 * (previous_rate - rate), 1) AS value
FROM (
    SELECT service, environment, version, began, ended, rate,
        lagInFrame(version) OVER deploys AS previous_version,
        lagInFrame(rate) OVER deploys AS previous_rate
    FROM (
        SELECT service, environment, toString(version) AS version, min(time) AS began, max(time) AS ended,
            sum(cache_read_tokens) / greatest(1, sum(
                cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens + input_tokens
            )) AS rate
        FROM {{ database }}.usage_rollup
        WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
        GROUP BY service, environment, version
        HAVING sum(requests - failed) >= 100
    )
    WINDOW deploys AS (PARTITION BY service, environment ORDER BY began, version)
)
WHERE value >= 20
    AND began >= $__toTime_ms - INTERVAL 1 DAY AND ended >= $__toTime_ms - INTERVAL 1 HOUR
