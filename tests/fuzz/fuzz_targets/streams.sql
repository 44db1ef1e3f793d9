-- A seed's first letter is the name of its stream.
CREATE STREAM a (n BIGINT NOT NULL, s VARCHAR, d DOUBLE);
CREATE STREAM b (t TIMESTAMP, m DECIMAL(12,2), WATERMARK FOR t AS t) WITH (timezone = 'Europe/Berlin', nullstr = 'NA');
CREATE STREAM c (b BOOLEAN, d DATE, g INTERVAL, i INET);
CREATE STREAM d (x ARRAY<DOUBLE>, y ARRAY<ARRAY<VARCHAR>>, z ARRAY<TIMESTAMP>);
CREATE STREAM e (n BIGINT FROM 'a.b[1]', s VARCHAR FROM 'a.c') WITH (records = 'r[0].rows');
CREATE STREAM f (t TIMESTAMP FORMAT '%d/%b/%Y %H:%M %z', i INET) WITH (pattern = '^\[(?<t>.*)\] (?<i>\S+)?');
CREATE STREAM g (line VARCHAR) WITH (format = 'text', encoding = 'shift_jis');
CREATE STREAM h (t TIMESTAMP FORMAT 'epoch_ns', d DOUBLE) WITH (delimiter = '|', header = 'false', decimal_separator = ',');
CREATE STREAM i (d VARCHAR, n BIGINT, t AS CAST(d AS TIMESTAMP), r AS 100 / n, WATERMARK FOR t AS t);
