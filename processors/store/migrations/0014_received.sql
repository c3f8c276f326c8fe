-- The processor says when spans were received, since the clocks of replicas differ a little.
ALTER TABLE otlp ADD COLUMN IF NOT EXISTS received_us Int64;
