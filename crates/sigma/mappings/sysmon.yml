# Windows event logs with the field names of their XML, such as EventID, Channel and Image.
unlisted: skip

logsources:
  - {product: windows, category: '', service: '', where: {EventID: '*'}}

  # Sysmon. An export of its log alone may lack the channel.
  - product: windows
    category: process_creation
    where: {EventID: 1, Channel: &sysmon [Microsoft-Windows-Sysmon/Operational, null]}
  - {product: windows, category: file_change, where: {EventID: 2, Channel: *sysmon}}
  - {product: windows, category: network_connection, where: {EventID: 3, Channel: *sysmon}}
  - {product: windows, category: sysmon_status, where: {EventID: [4, 16], Channel: *sysmon}}
  - {product: windows, category: process_termination, where: {EventID: 5, Channel: *sysmon}}
  - {product: windows, category: driver_load, where: {EventID: 6, Channel: *sysmon}}
  - {product: windows, category: image_load, where: {EventID: 7, Channel: *sysmon}}
  - {product: windows, category: create_remote_thread, where: {EventID: 8, Channel: *sysmon}}
  - {product: windows, category: raw_access_thread, where: {EventID: 9, Channel: *sysmon}}
  - {product: windows, category: process_access, where: {EventID: 10, Channel: *sysmon}}
  - {product: windows, category: file_event, where: {EventID: 11, Channel: *sysmon}}
  - product: windows
    category: registry_add
    where: {EventID: 12, Channel: *sysmon, EventType: [Create*, null]}
  - product: windows
    category: registry_delete
    where: {EventID: 12, Channel: *sysmon, EventType: [Delete*, null]}
  - {product: windows, category: registry_set, where: {EventID: 13, Channel: *sysmon}}
  - {product: windows, category: registry_rename, where: {EventID: 14, Channel: *sysmon}}
  - {product: windows, category: registry_event, where: {EventID: [12, 13, 14], Channel: *sysmon}}
  - {product: windows, category: create_stream_hash, where: {EventID: 15, Channel: *sysmon}}
  - {product: windows, category: pipe_created, where: {EventID: [17, 18], Channel: *sysmon}}
  - {product: windows, category: wmi_event, where: {EventID: [19, 20, 21], Channel: *sysmon}}
  - {product: windows, category: dns_query, where: {EventID: 22, Channel: *sysmon}}
  - {product: windows, category: file_delete, where: {EventID: [23, 26], Channel: *sysmon}}
  - {product: windows, category: clipboard_capture, where: {EventID: 24, Channel: *sysmon}}
  - {product: windows, category: process_tampering, where: {EventID: 25, Channel: *sysmon}}
  - {product: windows, category: file_delete_detected, where: {EventID: 26, Channel: *sysmon}}
  - {product: windows, category: file_block_executable, where: {EventID: 27, Channel: *sysmon}}
  - {product: windows, category: file_block_shredding, where: {EventID: 28, Channel: *sysmon}}
  - {product: windows, category: file_executable_detected, where: {EventID: 29, Channel: *sysmon}}
  - {product: windows, category: sysmon_error, where: {EventID: 255, Channel: *sysmon}}
  - {product: windows, service: sysmon, where: {EventID: '*', Channel: *sysmon}}

  # Sysmon for Linux
  - {product: linux, category: process_creation, where: {EventID: 1, Channel: Linux-Sysmon/Operational}}
  - {product: linux, category: network_connection, where: {EventID: 3, Channel: Linux-Sysmon/Operational}}
  - {product: linux, category: file_event, where: {EventID: 11, Channel: Linux-Sysmon/Operational}}

  # PowerShell
  - product: windows
    service: powershell
    where: {Channel: [Microsoft-Windows-PowerShell/Operational, PowerShellCore/Operational]}
  - product: windows
    category: ps_module
    where: {EventID: 4103, Channel: &powershell [Microsoft-Windows-PowerShell/Operational, PowerShellCore/Operational, null]}
  - {product: windows, category: ps_script, where: {EventID: 4104, Channel: *powershell}}
  - {product: windows, service: powershell-classic, where: {Channel: Windows PowerShell}}
  - {product: windows, category: ps_classic_start, where: {EventID: 400, Channel: Windows PowerShell}}
  - {product: windows, category: ps_classic_provider_start, where: {EventID: 600, Channel: Windows PowerShell}}
  - {product: windows, category: ps_classic_script, where: {EventID: 800, Channel: Windows PowerShell}}

  # Traces of the kernel, which have no channel
  - {product: windows, category: file_access, where: &trace {Provider_Name: Microsoft-Windows-Kernel-File}}
  - {product: windows, category: file_rename, where: *trace}

  # The other logs
  - {product: windows, service: application, where: {Channel: Application}}
  - {product: windows, service: security, where: {Channel: Security}}
  - {product: windows, service: system, where: {Channel: System}}
  - {product: windows, service: applocker, where: {Channel: Microsoft-Windows-AppLocker/*}}
  - {product: windows, service: appmodel-runtime, where: {Channel: Microsoft-Windows-AppModel-Runtime/Admin}}
  - product: windows
    service: appxdeployment-server
    where: {Channel: Microsoft-Windows-AppXDeploymentServer/Operational}
  - {product: windows, service: appxpackaging-om, where: {Channel: Microsoft-Windows-AppxPackaging/Operational}}
  - {product: windows, service: bitlocker, where: {Channel: Microsoft-Windows-BitLocker/*}}
  - {product: windows, service: bits-client, where: {Channel: Microsoft-Windows-Bits-Client/Operational}}
  - {product: windows, service: capi2, where: {Channel: Microsoft-Windows-CAPI2/Operational}}
  - product: windows
    service: certificateservicesclient-lifecycle-system
    where: {Channel: Microsoft-Windows-CertificateServicesClient-Lifecycle-System/Operational}
  - product: windows
    service: codeintegrity-operational
    where: {Channel: Microsoft-Windows-CodeIntegrity/Operational}
  - {product: windows, service: dhcp, where: {Channel: Microsoft-Windows-DHCP-Server/Operational}}
  - {product: windows, service: diagnosis-scripted, where: {Channel: Microsoft-Windows-Diagnosis-Scripted/Operational}}
  - product: windows
    service: dns-client
    where: {Channel: [Microsoft-Windows-DNS-Client/Operational, Microsoft-Windows-DNS Client Events/Operational]}
  - {product: windows, service: dns-server, where: {Channel: DNS Server}}
  - {product: windows, service: dns-server-analytic, where: {Channel: Microsoft-Windows-DNS*Server/Analytical}}
  - {product: windows, service: dns-server-audit, where: {Channel: Microsoft-Windows-DNS*Server/Audit}}
  - product: windows
    service: driver-framework
    where: {Channel: Microsoft-Windows-DriverFrameworks-UserMode/Operational}
  - product: windows
    service: firewall-as
    where: {Channel: Microsoft-Windows-Windows Firewall With Advanced Security/Firewall}
  - {product: windows, service: iis-configuration, where: {Channel: Microsoft-IIS-Configuration/Operational}}
  - {product: windows, service: ldap, where: {Channel: Microsoft-Windows-LDAP-Client/Debug}}
  - {product: windows, service: lsa-server, where: {Channel: Microsoft-Windows-LSA/Operational}}
  - {product: windows, service: microsoft-servicebus-client, where: {Channel: Microsoft-ServiceBus-Client*}}
  - {product: windows, service: msexchange-management, where: {Channel: MSExchange Management}}
  - {product: windows, service: ntlm, where: {Channel: Microsoft-Windows-NTLM/Operational}}
  - {product: windows, service: openssh, where: {Channel: OpenSSH/Operational}}
  - {product: windows, service: printservice-admin, where: {Channel: Microsoft-Windows-PrintService/Admin}}
  - {product: windows, service: printservice-operational, where: {Channel: Microsoft-Windows-PrintService/Operational}}
  - {product: windows, service: security-mitigations, where: {Channel: Microsoft-Windows-Security-Mitigations/*}}
  - {product: windows, service: shell-core, where: {Channel: Microsoft-Windows-Shell-Core/Operational}}
  - {product: windows, service: smbclient-connectivity, where: {Channel: Microsoft-Windows-SmbClient/Connectivity}}
  - {product: windows, service: smbclient-security, where: {Channel: Microsoft-Windows-SmbClient/Security}}
  - {product: windows, service: smbserver-connectivity, where: {Channel: Microsoft-Windows-SMBServer/Connectivity}}
  - {product: windows, service: taskscheduler, where: {Channel: Microsoft-Windows-TaskScheduler/Operational}}
  - product: windows
    service: terminalservices-localsessionmanager
    where: {Channel: Microsoft-Windows-TerminalServices-LocalSessionManager/Operational}
  - {product: windows, service: vhdmp, where: {Channel: Microsoft-Windows-VHDMP*Operational}}
  - {product: windows, service: windefend, where: {Channel: Microsoft-Windows-Windows Defender/Operational}}
  - {product: windows, service: wmi, where: {Channel: Microsoft-Windows-WMI-Activity/Operational}}
