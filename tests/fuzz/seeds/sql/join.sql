CREATE TRIGGER x AS SELECT a.k, c.n FROM s a LEFT JOIN s c ON c.k = a.k AND c.ts BETWEEN a.ts AND a.ts + INTERVAL '3' SECOND JOIN t ON t.k = a.k;
