-- A bag is checked in, and the sorting hall does not see it within 10 minutes.
--
--   epzilla run examples/baggage --input scans=examples/baggage/scans.csv

CREATE STREAM scans (
  ts       TIMESTAMP,
  tag      VARCHAR NOT NULL,
  flight   VARCHAR,
  location VARCHAR,
  -- Readers report over different networks, so a scan may arrive up to 30 seconds out of order.
  WATERMARK FOR ts AS ts - INTERVAL '30' SECOND
);

-- The alert's time is the deadline: the moment at which the bag became overdue.
CREATE TRIGGER bag_lost WITH (severity = 'high') AS
SELECT c.tag, c.flight, c.ts AS checked_in
FROM scans c
WHERE c.location = 'CHECK_IN'
  AND NOT EXISTS (
    SELECT 1 FROM scans s
    WHERE s.tag = c.tag AND s.location = 'SORTING'
      AND s.ts BETWEEN c.ts AND c.ts + INTERVAL '10' MINUTE);
