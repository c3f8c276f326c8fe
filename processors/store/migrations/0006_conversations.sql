-- A bucket gets a third row, by conversation, once it has gone quiet. That row has the `as_of` of the
-- other two for as long as it agrees with them. See processors/store/conversations.py.
ALTER TABLE usage_buckets
    ADD COLUMN IF NOT EXISTS `groups.conversation` Array(Int64),
    ADD COLUMN IF NOT EXISTS `groups.conversation_id` Array(String);
