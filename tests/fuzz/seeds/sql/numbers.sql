CREATE TRIGGER x AS SELECT n * 2 / 3 % 5, round(m, 1), power(d, n), -n, try_cast(k AS DECIMAL(5,2)), CASE WHEN b THEN m ELSE d END FROM s WHERE n BETWEEN -1 AND 9 OR d IN (1, 2.5);
