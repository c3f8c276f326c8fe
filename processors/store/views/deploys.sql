-- When each version of a service was first seen in each environment.
SELECT service, environment, version, min(first_seen) AS deployed
FROM service_hours
GROUP BY service, environment, version
