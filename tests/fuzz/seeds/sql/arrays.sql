CREATE TRIGGER x AS SELECT xs[n], cardinality(xs), ARRAY[n, 2] = xs, ip <<= '10.0.0.0/8', xs::VARCHAR AS text FROM s;
