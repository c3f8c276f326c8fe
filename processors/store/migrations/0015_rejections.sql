-- Whether the request of a warning got a 400. Rows from before said so only in their text.
ALTER TABLE findings
    ADD COLUMN IF NOT EXISTS rejected Bool DEFAULT type = 'warning'
        AND (kind = 'request_rejected' OR detail LIKE '%the API rejected the request%');
