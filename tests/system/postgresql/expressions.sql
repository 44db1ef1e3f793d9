-- Numbers
7 / 2
-7 / 2
-7 % 3
1 / 0
9223372036854775807 + 1
2 ^ 10 = 1024
1.50 + 2.5
1.5 * 1.5
round(2.5)
round(-2.5)
round(2.5::float8)
round(1234.567, -2)
round(1.005, 2)
trunc(-1.99, 1)
floor(-1.5)
ceil(-1.5)
sign(-3)
abs(-1.50)
div(7, -2)
mod(-7, 2)
sqrt(2::float8)
sqrt(-1::float8)
ln(0::float8)
exp(1::float8) -- differs
round(exp(1::float8)::decimal, 12)
log(100::float8)
atan2(1, 2)
degrees(pi())
2.5::int8
3.5::float8::int8
'12 '::int8
'1e3'::float8
'NaN'::float8 > 1e300
1.005::numeric(4,2)
100::numeric(3,1)
7 / 2.0 -- differs
greatest(1, NULL, 3)
least(NULL::int8, NULL)
nullif(1, 1)

-- Bits
12 & 10
12 | 3
~5
1::int8 << 40
-8::int8 >> 1
1::int8 << 65
1 | 2 & 4
1 + 2 << 3
(66 & 2) <> 0

-- Conditions
NULL AND FALSE
NULL OR FALSE
1 IN (2, NULL)
1 NOT IN (2, 3)
(1, 2) IN ((1, 2), (3, 4))
(1, NULL) IN ((1, 2))
(1, NULL) IN ((2, 2))
(1, 2) <> (1, 3)
NULL IS DISTINCT FROM NULL
'yes'::boolean
3 > ALL (ARRAY[1, NULL])

-- Text
'abcdef'::varchar(3)
CAST('abcdef' AS character varying(3))
12345::varchar(2)
'ab'::varchar(3) || '.'
substring('hello123', '2')
substring('hello123' FROM '[a-z]+([0-9])')
substring('hello' FROM '[0-9]')
substring('hello', 2)
substring('hello', 0, 3)
substring('hello', -1, 3)
substring('hello', 2, -1)
substr('héllo', 2, 2)
left('hello', -2)
right('hello', -2)
length('héllo')
octet_length('héllo')
upper('straße é')
lower('ÀB')
initcap('hELLO wor_ld 1st')
translate('12345', '143', 'ax')
reverse('aéb')
trim(BOTH 'xy' FROM 'xyaxy')
ltrim('  a ') || '.'
lpad('abc', 2)
rpad('abc', 6, 'xy')
repeat('ab', -1)
replace('abab', '', 'x')
split_part('a,b,c', ',', -1)
split_part('a,b,c', ',', 4)
split_part('a', ',', 0)
strpos('héllo', 'l')
position('' IN 'a')
starts_with('abc', '')
concat(1, NULL, 'a', 1.50)
concat_ws('-', 1, NULL, 'a')
concat(TRUE) -- differs
'a' || NULL
ascii('é')
chr(233)
'a' < 'B'
levenshtein('kitten', 'sitting')
levenshtein('é', 'e')

-- Patterns
'a%b' LIKE 'a\%b'
'a\b' LIKE 'a\\b'
'a\b' LIKE 'a\b' ESCAPE ''
'ab' LIKE 'a\b' -- differs
'É' ILIKE 'é'
'abc' LIKE '_b_'
'503' SIMILAR TO '5[0-9]{2}'
'1503' SIMILAR TO '5[0-9][0-9]'
'abc' SIMILAR TO '%(b|d)%'
'abc' SIMILAR TO 'a.c'
'a_c' SIMILAR TO 'a#_c' ESCAPE '#'
'a%' SIMILAR TO 'a[%_]'
'a1' SIMILAR TO 'a\d'
'ab' NOT SIMILAR TO 'a|b'
'abc' ~ '^A'
'abc' ~* '^A'
regexp_replace('abab', 'a(b)', '[\1\&]')
regexp_replace('abab', 'A', '-', 'gi')
'a' || chr(10) || 'b' ~ 'a.b' -- differs

-- Hashes and encodings
md5('héllo')
encode(sha256('abc'), 'hex')
encode(sha512('abc'), 'hex')
sha256('abc') -- differs
encode('héllo', 'base64')
encode('abc', 'hex')
convert_from(decode('aMOpbGxv', 'base64'), 'UTF8')
convert_from(decode('e9', 'hex'), 'LATIN1')
decode('!', 'base64') IS NULL -- differs
to_hex(255)
to_hex(-1::int8)

-- JSON
'{"a": {"b": [1, "x", null]}}'::json -> 'a' -> 'b'
'{"a": {"b": [1, "x", null]}}'::json -> 'a' -> 'b' -> 1
'{"a": {"b": [1, "x", null]}}'::json -> 'a' -> 'b' ->> -2
'{"a": {"b": [1, "x", null]}}'::json #>> '{a,b,2}'
'{"a": {"b": [1, "x", null]}}'::json #> '{a,b,2}'
'{"a": 1.50, "a": "\u00e9"}'::json ->> 'a'
'[1]'::json -> 'a'
json_extract_path_text('{"a": {"b": 7}}', 'a', 'b')
'{"a": 1}'::jsonb ? 'a'
'["a"]'::jsonb ? 'b'
'{"a": [1, 2], "b": {"c": 1.0}}'::jsonb @> '{"a": [2], "b": {"c": 1}}'
'{"a": 1}'::jsonb @> '{"a": [1]}'
'[1, 2]'::jsonb @> '1'
json_typeof('[1]')
json_array_length('[1, [2, 3]]')
to_json('a"b'::text)
to_json(ARRAY[1, NULL])
'{'::json ->> 'a' -- differs

-- Arrays and networks
ARRAY['a b', NULL, '']
(ARRAY[1, 2])[3]
ARRAY[1] || 2 || ARRAY[3]
array_position(ARRAY[5, 6], 6)
array_to_string(ARRAY[1, NULL, 3], '-', '?')
string_to_array('a,,b', ',')
ARRAY[1, 2] && ARRAY[2]
cardinality(ARRAY[[1, 2], [3, 4]]) -- differs
INET '10.1.2.3' <<= '10.0.0.0/8'
INET '10.0.0.0/8' << '10.0.0.0/8'
host(INET '10.1.2.3/8')
network(INET '10.1.2.3/8')
INET '10.1.2.3'
masklen(set_masklen(INET '::1', 64))

-- Time
extract(year FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(quarter FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(month FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(week FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(day FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(hour FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(minute FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(dow FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(isodow FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(doy FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(isoyear FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(decade FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(century FROM TIMESTAMP '2026-03-04 15:06:07.089123')
extract(second FROM TIMESTAMP '2026-03-04 15:06:07.089123')
to_char(TIMESTAMP '2026-03-04 15:06:07.089123', 'YYYY-MM-DD HH24:MI:SS.US')
to_char(TIMESTAMP '2026-03-04 15:06:07.089123', 'Day, DD Mon YYYY HH12:MI am')
to_char(TIMESTAMP '2026-03-04 15:06:07.089123', 'FMDay FMDD FMMonth, HH AM')
to_char(TIMESTAMP '2026-03-04 15:06:07.089123', 'MONTH|month|DY|dy')
to_char(TIMESTAMP '2026-03-04 15:06:07.089123', 'IYYY-"W"IW-ID DDD MS')
to_char(TIMESTAMP '2026-03-04 15:06:07.089123', 'yyyy-mm-dd"T"hh24 100%')
to_char(date_trunc('week', TIMESTAMP '2026-03-04 15:06:07.089123'), 'YYYY-MM-DD HH24:MI:SS.US')
to_char(date_trunc('quarter', TIMESTAMP '2026-03-04 15:06:07.089123'), 'YYYY-MM-DD HH24:MI:SS.US')
to_char(date_bin('25 minutes', TIMESTAMP '2026-03-04 15:06:07.089123', '2001-01-01 00:07'), 'YYYY-MM-DD HH24:MI:SS.US')
to_char(date_bin('1 day', TIMESTAMP '2026-03-04 15:06:07.089123', '2030-01-01 06:00'), 'YYYY-MM-DD HH24:MI:SS.US')
to_char(TIMESTAMP '2026-01-31' + INTERVAL '1' MONTH, 'YYYY-MM-DD HH24:MI:SS.US')
to_char(TIMESTAMP '2026-01-01 00:00:00.1234567', 'YYYY-MM-DD HH24:MI:SS.US')
to_char(TIMESTAMP '2026-01-01 00:00:00.1234564', 'YYYY-MM-DD HH24:MI:SS.US')
to_char('2026-01-01 23:59:59.9999999'::timestamp, 'YYYY-MM-DD HH24:MI:SS.US')
to_char(TIMESTAMPTZ '2026-07-01 12:00:00+00' AT TIME ZONE 'Europe/Berlin', 'YYYY-MM-DD HH24:MI:SS.US')
to_char(TIMESTAMP '2026-10-25 02:30' AT TIME ZONE 'Europe/Berlin', 'YYYY-MM-DD HH24:MI:SS.US')
to_char(date_trunc('day', TIMESTAMPTZ '2026-07-01 23:00:00+00', 'Europe/Berlin'), 'YYYY-MM-DD HH24:MI:SS.US')
to_char(to_timestamp(1.5), 'YYYY-MM-DD HH24:MI:SS.US')
to_char(to_timestamp('04/03/2026 15:06', 'DD/MM/YYYY HH24:MI'), 'YYYY-MM-DD HH24:MI:SS.US')
TIMESTAMP '2026-03-04 15:06:07.089123' -- differs
to_date('04 Mar 2026', 'DD Mon YYYY')
DATE '2026-03-01' - DATE '2026-02-01'
DATE '2026-03-01' + 31
make_date(2026, 2, 30)
TIMESTAMP '2026-01-03 01:00' - TIMESTAMP '2026-01-01'
extract(hour FROM TIMESTAMP '2026-01-02 12:00' - TIMESTAMP '2026-01-01')
extract(hour FROM INTERVAL '1 day 12 hours')
extract(hour FROM INTERVAL '36 hours') -- differs
extract(epoch FROM INTERVAL '36 hours')::int8
INTERVAL '1.5 months'
INTERVAL '90' MINUTE / 4
INTERVAL '0.0000017 seconds'
INTERVAL '00:00:00.0000017'
INTERVAL '1 month' = INTERVAL '30 days'

-- Numbers as text
to_char(1234.5, '9,999.00')
to_char(-12.345, '999.99')
to_char(0.5, '9.99')
to_char(0.5, '0.99')
to_char(0, '999')
to_char(7, '0009')
to_char(-7, 'FM0009')
to_char(12.50, 'FM999.99')
to_char(12, 'FM999,999.00')
to_char(12345, '999')
to_char(12, '9,999')
