CREATE STREAM payments (
  ts     TIMESTAMP FORMAT 'epoch_ms',
  id     BIGINT NOT NULL,
  card   VARCHAR NOT NULL,
  shop   VARCHAR NOT NULL,
  amount DECIMAL(10, 2) NOT NULL,
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
);

CREATE STREAM confirmations (
  ts      TIMESTAMP FORMAT 'epoch_ms',
  payment BIGINT NOT NULL,
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
);

CREATE STREAM terminal_log (
  timestamp TIMESTAMP,
  hostname  VARCHAR,
  message   VARCHAR,
  WATERMARK FOR timestamp AS timestamp - INTERVAL '2' SECOND
) WITH (source = 'syslog', protocol = 'udp', port = {syslog_port});

CREATE TABLE shops (shop VARCHAR PRIMARY KEY, city VARCHAR, lat DOUBLE, lon DOUBLE);
INSERT INTO shops VALUES
  ('Canal Bakery', 'Amsterdam', 52.37, 4.90), ('Tulip Cycles', 'Amsterdam', 52.36, 4.88),
  ('Tram Stop Cafe', 'Lisbon', 38.71, -9.14), ('Tagus Market', 'Lisbon', 38.72, -9.13),
  ('Fjord Outfitters', 'Oslo', 59.91, 10.75), ('Harbour Kiosk', 'Oslo', 59.90, 10.73),
  ('Old Town Books', 'Vienna', 48.21, 16.37), ('Ring Pharmacy', 'Vienna', 48.20, 16.36);

CREATE SINK case_desk WITH (
  type = 'webhook', url = 'http://127.0.0.1:{desk_port}/',
  labels = 'severity=high|critical');

CREATE TRIGGER card_testing
WITH (severity = 'high') AS
-- A thief tries a number with tiny amounts.
SELECT ts, card, shop,
  count(DISTINCT shop) OVER recent AS shops
FROM payments
WHERE amount < 2
WINDOW recent AS (
  PARTITION BY card ORDER BY ts
  RANGE INTERVAL '10' MINUTE PRECEDING)
QUALIFY shops >= 4
SUPPRESS BY card FOR INTERVAL '1' HOUR;

CREATE TRIGGER testing_wave
WITH (severity = 'critical') AS
-- A list of card numbers has leaked.
SELECT shop, count(*) AS cards
FROM TUMBLE(card_testing, ts, INTERVAL '10' MINUTE)
GROUP BY window_start, window_end, shop
HAVING count(*) >= 4;

CREATE VIEW in_store AS
SELECT p.ts, p.card, p.amount, s.city, s.lat, s.lon
FROM payments p JOIN shops s USING (shop);

CREATE TRIGGER impossible_travel
WITH (severity = 'high') AS
SELECT a.card, a.city AS first_city, b.city AS second_city, b.amount
FROM in_store a
JOIN in_store b ON b.card = a.card
  AND b.ts >= a.ts
  AND b.ts <= a.ts + INTERVAL '20' MINUTE
WHERE great_circle_distance(a.lat, a.lon, b.lat, b.lon) > 500
SUPPRESS BY card FOR INTERVAL '1' HOUR;

CREATE TRIGGER unconfirmed
WITH (severity = 'medium') AS
-- The holder must confirm these in an app.
SELECT p.id, p.card, p.amount
FROM payments p
WHERE p.amount >= 100 AND NOT EXISTS (
  SELECT 1 FROM confirmations c
  WHERE c.payment = p.id AND c.ts >= p.ts
    AND c.ts <= p.ts + INTERVAL '20' SECOND);

CREATE TRIGGER large_payment
WITH (severity = 'low') AS
SELECT card, shop, amount
FROM payments
WHERE amount > {large};

CREATE TRIGGER terminal_opened
WITH (severity = 'critical') AS
SELECT hostname, message
FROM terminal_log
WHERE message ILIKE '%tamper%';
