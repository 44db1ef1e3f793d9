# What holds where no other mapping says otherwise. The entries of sysmon.yml are added to these, but an event passes
# their tests of the fields that it lacks.
time: ['@timestamp', timestamp, time, ts, UtcTime, TimeCreated, EventTime, SystemTime, TimeGenerated]

# An event with both of these fields comes from Windows.
where: [{Channel: null}, {EventID: null}]

logsources:
  - {product: windows, where: {}}
  - product: windows
    category: process_creation
    where:
      - {EventID: [1, null], Channel: [Microsoft-Windows-Sysmon/Operational, null]}
      - {EventID: 4688, Channel: [Security, null]}
    fields:
      Image: [Image, NewProcessName]
      ParentImage: [ParentImage, ParentProcessName]
  - {product: windows, category: file_access, where: &trace {Channel: [Microsoft-Windows-Kernel-File*, null]}}
  - {product: windows, category: file_rename, where: *trace}
