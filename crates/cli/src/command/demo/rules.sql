CREATE STREAM sightings (
  ts     TIMESTAMP FORMAT 'epoch_ms',
  camera VARCHAR NOT NULL,
  plate  VARCHAR NOT NULL,
  speed  INT,
  WATERMARK FOR ts AS ts - INTERVAL '1' SECOND
);

CREATE TABLE cameras (camera VARCHAR PRIMARY KEY, road VARCHAR, speed_limit INT);
INSERT INTO cameras VALUES
  ('N1', 'Ring North', 100), ('N2', 'Ring North', 100), ('S1', 'Ring South', 100), ('S2', 'Ring South', 100),
  ('H1', 'Harbour Road', 100), ('H2', 'Harbour Road', 100), ('T-IN', 'Tunnel', 100), ('T-OUT', 'Tunnel', 100);

CREATE TRIGGER speeding WITH (severity = 'low') AS
SELECT s.plate, c.road, s.speed
FROM sightings s JOIN cameras c USING (camera)
WHERE s.speed > c.speed_limit + 20;

CREATE TRIGGER stuck_in_tunnel WITH (severity = 'high') AS
SELECT entered.plate, entered.ts AS entered
FROM sightings entered
WHERE entered.camera = 'T-IN' AND NOT EXISTS (
  SELECT 1 FROM sightings later
  WHERE later.plate = entered.plate AND later.camera = 'T-OUT'
    AND later.ts BETWEEN entered.ts AND entered.ts + INTERVAL '20' SECOND);

CREATE TRIGGER slow_car AS
SELECT again.ts, again.plate, c.road
FROM sightings seen
JOIN sightings again
  ON again.camera = seen.camera AND again.plate = seen.plate
 AND again.ts BETWEEN seen.ts + INTERVAL '5' SECOND AND seen.ts + INTERVAL '10' SECOND
JOIN cameras c ON c.camera = again.camera;

CREATE TRIGGER jam WITH (severity = 'high') AS
SELECT road, count(DISTINCT plate) AS cars
FROM TUMBLE(slow_car, ts, INTERVAL '15' SECOND)
GROUP BY window_start, window_end, road
HAVING count(DISTINCT plate) >= 5;

CREATE TRIGGER slow_traffic AS
SELECT camera, round(avg(speed) OVER (PARTITION BY camera ORDER BY ts RANGE INTERVAL '10' SECOND PRECEDING)) AS mean_speed
FROM sightings
QUALIFY mean_speed < 25
SUPPRESS BY camera FOR INTERVAL '1' MINUTE;
