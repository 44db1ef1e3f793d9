CREATE STREAM u (a VARCHAR FROM 'x.y[0]' NOT NULL, ts AS strptime(a, '%F'), f VARCHAR METADATA FROM 'filename', WATERMARK FOR ts AS ts) WITH (idle_timeout = '30s');
INSERT INTO t VALUES ('a', 1), ('b', NULL); DELETE FROM t WHERE n > 0;
CREATE VIEW "v w" AS SELECT * FROM u; /* a note */ DROP VIEW IF EXISTS z;
CREATE OR REPLACE TRIGGER x WITH (state_ttl = '1 day') AS SELECT row_number() OVER (ORDER BY ts) FROM "v w";
