ALTER TABLE exchanges
    ADD COLUMN IF NOT EXISTS billing_line Bool,
    ADD COLUMN IF NOT EXISTS called_tools String;
