-- A thief tries a stolen card with a few tiny payments, and then makes a large one.
--
--   epzilla run examples/card-fraud --input payments=examples/card-fraud/payments.jsonl

CREATE STREAM payments (
  ts       TIMESTAMP,
  card     VARCHAR NOT NULL,
  amount   DECIMAL(12,2),
  merchant VARCHAR FROM 'merchant.name',
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
);

-- Each payment, with the number of tiny ones that its card made in the 10 minutes up to it.
CREATE VIEW scored AS
SELECT ts, card, amount, merchant,
       count(*) FILTER (WHERE amount < 2) OVER (
         PARTITION BY card ORDER BY ts RANGE BETWEEN INTERVAL '10' MINUTE PRECEDING AND CURRENT ROW) AS probes
FROM payments;

-- One alert an hour is enough to block a card.
CREATE TRIGGER card_tested WITH (severity = 'high') AS
SELECT card, amount, merchant, probes
FROM scored
WHERE amount >= 500 AND probes >= 3
SUPPRESS BY card FOR INTERVAL '1' HOUR;
