{# By the requests' own time: a backlog that arrives at once is not an hour's waste. #}
SELECT service, environment, argMax(m.cause, usd) AS cause, argMax(advice, usd) AS fix,
    toDecimalString(value, 2) AS wasted_usd, concat('$', wasted_usd) AS dollars, sum(usd) AS value
FROM (
    SELECT service, environment, cause, ifNull(sum(wasted_usd), 0) AS usd, argMax(fix, time) AS advice
    FROM {{ database }}.cache_misses
    WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND {{ avoidable }}
    GROUP BY service, environment, cause
) AS m
GROUP BY service, environment
HAVING value > {{ waste_per_hour }}
