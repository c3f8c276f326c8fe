SELECT service, environment, version, problem, any(w.fix) AS fix, toString(value) AS requests,
    uniqExact(key) AS value
FROM {{ database }}.failures AS w
WHERE type = 'warning' AND kind = 'thinking_stripped' AND {{ recently_found }}
GROUP BY service, environment, version, problem
