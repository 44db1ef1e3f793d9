# Sample alerting rules for a scrape job called `epzilla`. Every dispatcher gives the same series, hence `max` and `min`.
groups:
  - name: epzilla
    rules:
      - alert: EpzillaUnavailable
        expr: absent(epzilla_majority == 1)
        for: 30s
        labels: { severity: page }
        annotations: { summary: "No majority of the dispatchers answers, so no events are taken" }
      - alert: EpzillaShardDown
        expr: max by (shard) (epzilla_shard_up) == 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "No node runs shard {{ $labels.shard }}, so no alerts are given" }
      - alert: EpzillaAlertsBehind
        expr: max(epzilla_alerts_behind_seconds) > 30
        for: 1m
        labels: { severity: page }
        annotations: { summary: "Alerts are {{ $value | humanizeDuration }} behind; `epzilla status` names the cause" }
      - alert: EpzillaProducersHeldBack
        expr: max(epzilla_producers_held_back) == 1
        for: 1m
        labels: { severity: page }
        annotations: { summary: "Events are refused; `epzilla status` names the cause" }
      - alert: EpzillaMemberRestarting
        expr: max by (member) (epzilla_member_restarts) > 3
        labels: { severity: page }
        annotations: { summary: "{{ $labels.member }} keeps restarting; its log has the cause" }
      - alert: EpzillaSinkFailing
        expr: max by (name) (epzilla_sink_up) == 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The sink {{ $labels.name }} does not deliver" }
      - alert: EpzillaSourceFailing
        expr: max by (name) (epzilla_source_up) == 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The stream {{ $labels.name }} does not read from its broker" }
      - alert: EpzillaTriggerQuarantined
        expr: max(epzilla_triggers_quarantined) > 0
        labels: { severity: page }
        annotations: { summary: "A trigger has stopped; `epzilla status` names it" }
      - alert: EpzillaTriggerPaused
        expr: max(epzilla_triggers_suspended) > 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "A trigger waits for memory; `epzilla status` names it and what it needs" }
      - alert: EpzillaTriggerBehind
        expr: max by (trigger, owner) (epzilla_trigger_behind_seconds) > 30
        for: 1m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.trigger }} is {{ $value | humanizeDuration }} behind; `epzilla status` names the cause" }
      - alert: EpzillaAlertsRefused
        expr: max by (name) (epzilla_sink_refused) > 0
        labels: { severity: page }
        annotations: { summary: "The receiver of {{ $labels.name }} has refused alerts; `epzilla sink refused` shows why" }
      - alert: EpzillaMemberDown
        expr: max by (member, role) (epzilla_member_up) == 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "The {{ $labels.role }} {{ $labels.member }} is down" }
      - alert: EpzillaReplicaMissing
        expr: max by (shard) (epzilla_shard_missing_replicas) > 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Shard {{ $labels.shard }} lacks a replica; start a node" }
      - alert: EpzillaNodeShortOfMemory
        expr: max by (member) (epzilla_member_memory_ratio) >= 0.85
        for: 1m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.member }} is short of memory; `epzilla status` names its largest trigger" }
      - alert: EpzillaTriggerRejecting
        expr: max by (trigger, owner) (increase(epzilla_trigger_rejects_total[10m])) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.trigger }} rejects rows; `epzilla tail --rejects` shows why" }
      - alert: EpzillaClusterLoaded
        expr: max by (cluster) (epzilla_cluster_load_index) >= 8
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "Cluster {{ $labels.cluster }} needs more nodes" }
      - alert: EpzillaManyRejects
        expr: max by (stream) (rate(epzilla_stream_rejects_total[10m])) > 0.01 * max by (stream) (rate(epzilla_stream_events_total[10m]))
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "Over 1% of {{ $labels.stream }} is rejected" }
      - alert: EpzillaDegraded
        expr: min(epzilla_problems) > 0
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "`epzilla status` lists problems" }
