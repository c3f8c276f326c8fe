-- How many more spans each hook has had to drop since it last reported.
SELECT
    first_reported AS time, service,
    toUInt64(total - lagInFrame(total) OVER (PARTITION BY service, instance ORDER BY total)) AS dropped
FROM (SELECT service, instance, total, min(time) AS first_reported FROM drop_totals GROUP BY ALL)
