# The Elastic Common Schema. It lies on top of sysmon.yml, which has the other Windows log sources.
#
# Winlogbeat sends an event's own fields under winlog.event_data, and an ingest pipeline may move them to their ECS
# names. So both places are tried.
time: '@timestamp'
unlisted: skip

fields:
  EventID: [winlog.event_id, event.code]
  Channel: winlog.channel
  Provider_Name: [winlog.provider_name, event.provider]
  Computer: [winlog.computer_name, host.name]
  ComputerName: [winlog.computer_name, host.name]
  Message: message
  Level: [winlog.event_data.Level, log.level]
  Keywords: winlog.keywords
  Data:
    - winlog.event_data.Data
    - sql: >-
        nullif(concat_ws(' ', ${winlog.event_data.param1}, ${winlog.event_data.param2}, ${winlog.event_data.param3},
        ${message}), '')
  event.category: event.category
  event.type: event.type
  host.os.type: host.os.type

  Image: [winlog.event_data.Image, winlog.event_data.NewProcessName, process.executable]
  CommandLine: [winlog.event_data.CommandLine, process.command_line]
  CurrentDirectory: [winlog.event_data.CurrentDirectory, process.working_directory]
  ProcessId: [winlog.event_data.ProcessId, process.pid]
  ProcessGuid: [winlog.event_data.ProcessGuid, process.entity_id]
  ProcessName: [winlog.event_data.ProcessName, process.executable]
  NewProcessName: [winlog.event_data.NewProcessName, process.executable]
  SourceImage: [winlog.event_data.SourceImage, process.executable]
  ParentImage: [winlog.event_data.ParentImage, winlog.event_data.ParentProcessName, process.parent.executable]
  ParentProcessName: [winlog.event_data.ParentProcessName, process.parent.executable]
  ParentCommandLine: [winlog.event_data.ParentCommandLine, process.parent.command_line]
  ParentProcessId: [winlog.event_data.ParentProcessId, process.parent.pid]
  ParentProcessGuid: [winlog.event_data.ParentProcessGuid, process.parent.entity_id]
  OriginalFileName: [winlog.event_data.OriginalFileName, file.pe.original_file_name, process.pe.original_file_name]
  Company: [winlog.event_data.Company, file.pe.company, process.pe.company]
  Description: [winlog.event_data.Description, file.pe.description, process.pe.description]
  Product: [winlog.event_data.Product, file.pe.product, process.pe.product]
  FileVersion: [winlog.event_data.FileVersion, file.pe.file_version, process.pe.file_version]
  User: [winlog.event_data.User, {sql: "concat(${user.domain} || '\\') || ${user.name}"}]
  Hashes:
    - winlog.event_data.Hashes
    - &hashes
      sql: >-
        nullif(concat_ws(',', 'SHA1=' || coalesce(${file.hash.sha1}, ${process.hash.sha1}),
        'MD5=' || coalesce(${file.hash.md5}, ${process.hash.md5}),
        'SHA256=' || coalesce(${file.hash.sha256}, ${process.hash.sha256}),
        'IMPHASH=' || coalesce(${file.pe.imphash}, ${process.pe.imphash})), '')
  Hash: [winlog.event_data.Hash, *hashes]

  TargetFilename: [winlog.event_data.TargetFilename, file.path]
  ImageLoaded: [winlog.event_data.ImageLoaded, file.path, dll.path]
  Device: [winlog.event_data.Device, file.path]
  PipeName: [winlog.event_data.PipeName, file.name]
  Signed: [winlog.event_data.Signed, file.code_signature.signed]
  Signature: [winlog.event_data.Signature, file.code_signature.subject_name]
  SignatureStatus: [winlog.event_data.SignatureStatus, file.code_signature.status]
  TargetObject: [winlog.event_data.TargetObject, registry.path]
  Details:
    - winlog.event_data.Details
    # Sysmon writes a number as DWORD (0x00000001).
    - sql: >-
        if(${registry.data.type} LIKE '%DWORD',
        'DWORD (0x' || lpad(to_hex(TRY_CAST(${registry.data.strings[0]} AS BIGINT)), 8, '0') || ')')
    - registry.data.strings

  SourceIp: [winlog.event_data.SourceIp, source.ip]
  SourcePort: [winlog.event_data.SourcePort, source.port]
  SourceHostname: [winlog.event_data.SourceHostname, source.domain]
  DestinationIp: [winlog.event_data.DestinationIp, destination.ip]
  DestinationPort: [winlog.event_data.DestinationPort, destination.port]
  DestinationHostname: [winlog.event_data.DestinationHostname, destination.domain]
  Protocol: [winlog.event_data.Protocol, network.transport]
  Initiated: [winlog.event_data.Initiated, {sql: "${network.direction} IN ('egress', 'outbound')"}]
  SourceIsIpv6: [winlog.event_data.SourceIsIpv6, {sql: "${network.type} = 'ipv6'"}]
  IpAddress: [winlog.event_data.IpAddress, source.ip]
  IpPort: [winlog.event_data.IpPort, source.port]
  WorkstationName: [winlog.event_data.WorkstationName, source.domain]
  QueryName: [winlog.event_data.QueryName, dns.question.name]
  ScriptBlockText: [winlog.event_data.ScriptBlockText, powershell.file.script_block_text]

logsources:
  - {product: windows, prefix: winlog.event_data.}
  - {product: windows, category: ps_script, fields: {Path: [winlog.event_data.Path, file.path]}}
  - product: windows
    category: wmi_event
    fields: {Destination: [winlog.event_data.Destination, process.executable]}

  - product: windows
    category: process_creation
    where:
      - {EventID: 1, Channel: Microsoft-Windows-Sysmon/Operational}
      - {EventID: 4688, Channel: Security}
      - {event.category: process, event.type: start, Channel: null, host.os.type: [windows, null]}
  - product: windows
    category: network_connection
    where:
      - {EventID: 3, Channel: Microsoft-Windows-Sysmon/Operational}
      - {event.category: network, event.type: start, Channel: null, host.os.type: [windows, null]}
  - product: windows
    category: file_event
    where:
      - {EventID: 11, Channel: Microsoft-Windows-Sysmon/Operational}
      - {event.category: file, event.type: creation, Channel: null, host.os.type: [windows, null]}

  - product: linux
    category: process_creation
    where: {event.category: process, event.type: start, Channel: &linux [Linux-Sysmon/*, null], host.os.type: [linux, null]}
  - product: linux
    category: network_connection
    where: {event.category: network, event.type: start, Channel: *linux, host.os.type: [linux, null]}
  - product: linux
    category: file_event
    where: {event.category: file, event.type: creation, Channel: *linux, host.os.type: [linux, null]}
  - {product: macos, category: process_creation, where: {event.category: process, event.type: start, host.os.type: macos}}
  - {product: macos, category: file_event, where: {event.category: file, event.type: creation, host.os.type: macos}}

  - product: ''
    category: dns
    where: {query: '*'}
    fields: {query: dns.question.name, record_type: dns.question.type, answer: 'dns.answers[*].data'}
  - product: ''
    category: webserver
    where: {event.category: web}
    fields:
      cs-method: http.request.method
      cs-host: url.domain
      cs-uri-stem: url.path
      cs-uri-query: [url.original, url.query]
      cs-referer: http.request.referrer
      cs-user-agent: user_agent.original
      sc-status: http.response.status_code
      c-ip: source.ip
