-- One trigger finds slow cars, and a second reads its alerts to find a jam.
--
--   epzilla run examples/traffic --input sightings=examples/traffic/sightings.csv \
--     --input cameras=examples/traffic/cameras.csv

CREATE STREAM sightings (
  ts     TIMESTAMP,
  camera VARCHAR NOT NULL,
  plate  VARCHAR NOT NULL,
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
);

CREATE TABLE cameras (camera VARCHAR PRIMARY KEY, road VARCHAR, km DOUBLE);

-- Stratum 1: a camera that sees the same car again 30 to 60 seconds later is looking at a car that hardly moves.
CREATE TRIGGER slow_car AS
SELECT again.ts, again.plate, c.road, c.km
FROM sightings seen
JOIN sightings again
  ON again.camera = seen.camera AND again.plate = seen.plate
 AND again.ts BETWEEN seen.ts + INTERVAL '30' SECOND AND seen.ts + INTERVAL '60' SECOND
JOIN cameras c ON c.camera = again.camera;

-- Stratum 2: three different slow cars on one road in a five-minute window.
CREATE TRIGGER jam WITH (severity = 'high') AS
SELECT road, count(DISTINCT plate) AS cars, min(km) AS from_km, max(km) AS to_km
FROM TUMBLE(slow_car, ts, INTERVAL '5' MINUTE)
GROUP BY window_start, window_end, road
HAVING count(DISTINCT plate) >= 3;
