use super::{alerts, assert_fires, converted, options, rule};

fn rules() -> String {
    let image = "{Image|endswith: x}";
    let all = [
        rule("process", "product: windows, category: process_creation", image),
        rule("network", "product: windows, category: network_connection", image),
        rule("linux", "product: linux, category: process_creation", image),
        rule("logon", "product: windows, service: security", "{EventID: 1, LogonType: 3}"),
    ];
    all.concat()
}

#[test]
fn without_a_mapping_an_event_that_names_its_source_is_kept_to_it() {
    let expected = [
        (r#"{"Image": "x"}"#, "linux network process"),
        (r#"{"Image": "x", "EventID": 3, "Channel": "Microsoft-Windows-Sysmon/Operational"}"#, "network"),
        (r#"{"NewProcessName": "x", "EventID": 4688, "Channel": "Security"}"#, "process"),
        (r#"{"Image": "x", "EventID": 1, "Channel": "Linux-Sysmon/Operational"}"#, "linux"),
        (r#"{"Image": "x", "EventID": 1, "LogonType": 3, "Channel": "Security"}"#, "logon"),
        (r#"{"Image": "x", "EventID": 1, "LogonType": 3, "Channel": "System"}"#, ""),
    ];
    assert_fires(&rules(), &options(&[]), &expected);
}

#[test]
fn sysmon_needs_the_event_id() {
    let expected = [
        (r#"{"Image": "x"}"#, ""),
        (r#"{"Image": "x", "EventID": "1", "LogonType": 3}"#, "process"),
        (r#"{"Image": "x", "EventID": 3}"#, "network"),
        (r#"{"Image": "x", "EventID": 1, "LogonType": 3, "Channel": "Security"}"#, "logon"),
    ];
    assert_fires(&rules(), &options(&["sysmon"]), &expected);
    let conversion = converted(&(rules() + &rule("cloud", "product: aws", "[x]")), &options(&["sysmon"]));
    assert_eq!((conversion.triggers, Vec::from_iter(conversion.unlisted)), (4, vec![("aws".into(), 1)]));
}

#[test]
fn ecs_reads_events_before_and_after_an_ingest_pipeline() {
    let egress = r"{Initiated: 'true', User: 'corp\ann', Hashes|contains: MD5=AB}";
    let rules = rules()
        + &rule("egress", "product: windows, category: network_connection", egress)
        + &rule("dword", "product: windows, category: registry_set", "{Details: DWORD (0x0000001a)}");
    let sysmon = r#""winlog.channel": "Microsoft-Windows-Sysmon/Operational""#;
    let start = r#""event": {"category": ["process"], "type": ["start"]}, "process": {"executable": "x"}"#;
    let expected = [
        (format!(r#"{sysmon}, "winlog": {{"event_id": 1, "event_data": {{"Image": "x"}}}}"#), "process"),
        (format!(r#"{sysmon}, "event": {{"code": "3"}}, "process": {{"executable": "x"}}"#), "network"),
        (format!(r#"{start}, "host": {{"os": {{"type": "linux"}}}}"#), "linux"),
        (format!(r#"{start}, "host.os.type": "windows""#), "process"),
        (r#""winlog": {"channel": "Security", "event_id": 1, "event_data": {"LogonType": "3"}}"#.into(), "logon"),
        (
            r#""event.category": "network", "event.type": "start", "network.direction": "egress",
               "user": {"domain": "CORP", "name": "ann"}, "process.hash.md5": "ab""#
                .replace('\n', ""),
            "egress",
        ),
        (r#""event.code": 13, "registry": {"data": {"type": "SZ_DWORD", "strings": ["26"]}}"#.into(), "dword"),
    ];
    let expected = expected.map(|(fields, fired)| (format!(r#"{{"@timestamp": "2026-01-01", {fields}}}"#), fired));
    assert_fires(&rules, &options(&["ecs"]), &Vec::from_iter(expected.iter().map(|(event, it)| (&**event, *it))));
}

#[test]
fn a_file_routes_renames_and_builds_on_a_built_in_mapping() {
    let mapping = "
logsources:
  - product: windows
    stream: windows
    prefix: Event.EventData.
    fields: {EventID: Event.System.EventID}
  - product: linux
    where: {kind: exec}
    fields: {image: [exe, comm]}";
    let windows = r#"{"Event": {"System": {"EventID": 3}, "EventData": {"Image": "x"}}}"#;
    let others = "{\"kind\": \"exec\", \"comm\": \"x\"}\n{\"kind\": \"open\", \"exe\": \"x\"}";
    let alerts = alerts(&rules(), &options(&["sysmon", mapping]), &[("windows", windows), ("events", others)]);
    assert_eq!(Vec::from_iter(alerts.iter().map(|alert| alert.trigger.name.as_str())), ["network", "linux"]);
}

#[test]
fn a_named_time_is_the_time_of_the_alerts() {
    let mut options = options(&[]);
    options.time = Some("meta.at".into());
    let event = r#"{"f": 1, "META": {"at": 1772352000, "by": 2}}"#;
    let alerts = alerts(&rule("a", "", "{Meta.by: 2}"), &options, &[("events", event)]);
    assert_eq!(alerts[0].time.unwrap().0, 1_772_352_000_000_000);
}
