title: Whoami outside the inventory
level: medium
logsource: {product: windows, category: process_creation}
detection:
  selection:
    Image|endswith: '\whoami.exe'
  inventory:
    ParentCommandLine|contains: '\inventory\'
  condition: selection and not inventory
