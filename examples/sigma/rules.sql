-- Written by `epzilla sigma`. Each view holds the events of one log source. In its columns a field's values are in
-- lower case and stand between ¦ marks, so that one test serves both a single value and a list.

CREATE STREAM events (
  record VARCHAR METADATA FROM 'record',
  EventID VARCHAR FROM 'EventID',
  source_EventID_number AS TRY_CAST(EventID AS DECIMAL),
  source_EventID AS if(EventID LIKE '[%]' AND json_valid(EventID) AND NOT contains(record, to_json(EventID)), lower('¦' || array_to_string(json_array_elements(replace(EventID, '¦', '�')), '¦') || '¦'), search_term(EventID)),
  Channel VARCHAR FROM 'Channel',
  source_Channel AS if(Channel LIKE '[%]' AND json_valid(Channel) AND NOT contains(record, to_json(Channel)), lower('¦' || array_to_string(json_array_elements(replace(Channel, '¦', '�')), '¦') || '¦'), search_term(Channel)),
  Image VARCHAR FROM 'Image',
  NewProcessName VARCHAR FROM 'NewProcessName',
  ParentCommandLine VARCHAR FROM 'ParentCommandLine',
  ts TIMESTAMP FROM 'UtcTime',
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (sparse = 'true');

CREATE VIEW events_windows_process_creation AS
SELECT ts, record,
  if(Image LIKE '[%]' AND json_valid(Image) AND NOT contains(record, to_json(Image)), lower('¦' || array_to_string(json_array_elements(replace(Image, '¦', '�')), '¦') || '¦'), search_term(Image)) AS Image,
  if(ParentCommandLine LIKE '[%]' AND json_valid(ParentCommandLine) AND NOT contains(record, to_json(ParentCommandLine)), lower('¦' || array_to_string(json_array_elements(replace(ParentCommandLine, '¦', '�')), '¦') || '¦'), search_term(ParentCommandLine)) AS ParentCommandLine
FROM (
  SELECT ts, record,
    coalesce(Image, NewProcessName) AS Image,
    ParentCommandLine
  FROM events
  WHERE (contains(source_EventID, '¦1¦') OR source_EventID_number = 1)
    AND (contains(source_Channel, '¦microsoft-windows-sysmon/operational¦') OR source_Channel IS NULL));

CREATE TRIGGER whoami_outside_the_inventory WITH (
  title = 'Whoami outside the inventory',
  level = 'medium'
) AS
SELECT record FROM events_windows_process_creation
WHERE contains(Image, '\whoami.exe¦') AND (contains(ParentCommandLine, '\inventory\')) IS NOT TRUE;
