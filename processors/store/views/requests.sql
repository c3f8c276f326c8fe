-- Each generation attempt once, however many times it was seen or delivered.
SELECT * EXCEPT (sighting, revision, day) FROM usage FINAL WHERE revision < 2
