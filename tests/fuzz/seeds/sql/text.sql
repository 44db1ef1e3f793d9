CREATE TRIGGER x AS SELECT upper(k) || 'x', substring(k, n, 2), split_part(k, '%', n), regexp_replace(k, '(.)', '\1'), position('a' IN k) FROM s WHERE k ILIKE '_%' OR k ~ '^1';
