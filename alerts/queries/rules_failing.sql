{# It never gives a row. It reads what the other rules read, and Grafana fires it if that fails. #}
SELECT 'all' AS rule, '' AS error, (
    (SELECT count() FROM {{ database }}.problems WHERE state != '')
    + (SELECT count() FROM {{ database }}.incident_openings WHERE ingested >= $__fromTime_ms)
    + (SELECT sum(requests) FROM {{ database }}.usage_rollup WHERE time >= $__fromTime_ms)
    + (SELECT count() FROM {{ database }}.pipeline_health WHERE time >= $__fromTime_ms)
) AS value
WHERE value < 0
