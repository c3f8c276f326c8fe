SELECT service, version, any(w.fix) AS fix, toString(value) AS requests, uniqExact(key) AS value
FROM {{ database }}.warnings AS w
WHERE kind = 'thinking_stripped' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms
GROUP BY service, version
