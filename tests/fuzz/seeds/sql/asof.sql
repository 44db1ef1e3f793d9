CREATE TRIGGER x AS SELECT a.n, c.d FROM s a ASOF LEFT JOIN s c ON a.k = c.k AND a.ts > c.ts;
