SELECT service, version, any(w.fix) AS fix, toString(value) AS requests, uniqExact(key) AS value
FROM {{ database }}.warnings AS w
WHERE kind = 'thinking_stripped' AND {{ recently_found }}
GROUP BY service, version
