use epzilla_common::{Role, ShardId};
use epzilla_model::{Name, Position, Slot, Stage};
use epzilla_protocol::status::{MemberStatus, ShardStatus, State, TriggerReport, TriggerStatus};
use serde_json::json;

use super::*;

fn report(triggers: u64, has_majority: bool) -> Report {
    let trigger = |alerts| {
        let report = TriggerReport { name: Name::new(&format!("t{alerts}")), alerts, ..TriggerReport::default() };
        TriggerStatus {
            owner: "a\n\x1b[2J".into(),
            shard: ShardId(1),
            is_quarantined: false,
            background: None,
            paused_until: None,
            gap: None,
            expected: None,
            report,
        }
    };
    let triggers: Vec<_> = (0..triggers).map(trigger).collect();
    let (id, cluster) = ("node-1".into(), Some("a".to_owned()));
    let names = triggers.iter().map(|trigger| trigger.report.name.clone()).collect();
    let shard = ShardStatus {
        id: ShardId(1),
        cluster: cluster.clone(),
        nodes: vec![],
        leaving: vec![],
        slots: vec![(Stage::FIRST, [Slot(0), Slot(255)])],
        is_cut: false,
        state_bytes: None,
        busy: None,
        triggers: names,
        lag: None,
        behind: None,
        missing_replicas: 1,
    };
    let node = MemberStatus {
        id,
        role: Role::Node,
        cluster,
        state: State::Down,
        leads: false,
        votes: false,
        is_draining: false,
        lag: None,
        restarts: 0,
        beacon: None,
    };
    let status = status::Status {
        name: "shop".into(),
        system: None,
        answered_by: "dispatcher-1".into(),
        problems: vec!["node-1 is down".into()],
        bottlenecks: Vec::new(),
        clusters: Vec::new(),
        moves: Vec::new(),
        member_changes: Vec::new(),
        position: Position(1_234),
        behind: None,
        holds_back: false,
        checkpoint: None,
        members: vec![node],
        shards: vec![shard],
        streams: Vec::new(),
        triggers,
        sinks: Vec::new(),
        sources: Vec::new(),
    };
    Report { status, has_majority }
}

#[test]
fn health_and_problems_come_first_and_only_the_busiest_triggers_follow() {
    let text = text::of(&report(25, true), false);
    assert!(text.starts_with("shop is degraded: 0 of 1 member up, 25 triggers\nproblem: node-1 is down\n"), "{text}");
    assert!(text.contains("\nt24 ") && !text.contains("\nt4 ") && !text.contains('\x1b'), "{text}");
    assert!(text.ends_with("and 5 more triggers; --all lists them"), "{text}");
    assert!(text::of(&report(25, true), true).contains("\nt0 "));
}

#[test]
fn what_is_not_known_is_null() {
    let json = json!(view::Status::of(report(1, false).status, false));
    assert_eq!((&json["health"], json.get("http")), (&json!("unavailable"), Some(&json!(null))));
    assert_eq!((json["members"][0].get("pid"), &json["members"][0]["state"]), (Some(&json!(null)), &json!("down")));
    assert_eq!(["busy", "lag"].map(|key| json["shards"][0].get(key)), [Some(&json!(null)); 2]);
}
