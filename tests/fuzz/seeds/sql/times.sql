CREATE TRIGGER x AS SELECT seen + gap, born - 1, date_trunc('week', seen), extract(dow FROM born), strftime(ts AT TIME ZONE 'Asia/Tokyo', '%F %T'), epoch(ts - seen) FROM s;
