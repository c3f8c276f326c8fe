-- When each version of a service was first seen in each environment, and last answered.
SELECT service, environment, version, min(first_seen) AS deployed,
    max(last_success) AS last_served
FROM service_hours
GROUP BY service, environment, version
