//! Late events on a log that has been cut.

use super::{numbers, rules, total};
use crate::compute::{Compute, Scope};
use crate::testing::{Log, Whole, json};

/// The total has learnt of 100 from the log, which has then been cut between that event and the total's creation.
fn young_total() -> Log {
    let mut log = Log::new(1);
    log.takes_late = true;
    log.apply(&rules(&[])).send("a", &[(1, 0, 100)]).tick("a", 10).barrier().tick("a", 20);
    log.apply(&rules(&[&total("TRIGGER", "t1", "a")])).tick("a", 30).barrier().cut();
    log
}

#[test]
fn a_total_keeps_what_it_has_learnt_from_a_part_of_the_log_that_is_gone() {
    let mut log = young_total();
    // This makes the checkpoint after its creation lack a late event.
    log.tick("a", 40).send("a", &[(25, 1, 7)]).correct();
    log.send("a", &[(35, 0, 1)]).correct().send("a", &[(50, 0, 2)]).tick("a", 60);
    assert_eq!(numbers(&log.replay(Scope::All), "t1"), [101, 103]);
}

#[test]
fn a_late_event_from_before_such_a_total_is_named_and_does_no_harm() {
    let mut log = young_total();
    log.send("a", &[(15, 0, 1)]).correct().send("a", &[(50, 0, 2)]).tick("a", 60);
    let records = log.replay(Scope::All);
    assert_eq!(numbers(&records, "t1"), [102]);
    assert!(json(&records[0]).contains("the log is too short to evaluate late events for it"));
}

#[test]
fn a_total_keeps_the_late_events_that_were_waiting_at_its_checkpoints() {
    let mut log = Log::new(1);
    log.takes_late = true;
    log.apply(&rules(&[&total("TRIGGER", "t1", "a")]));
    log.tick("a", 10).send("a", &[(5, 0, 100)]).barrier().correct();
    log.tick("a", 20).send("a", &[(15, 0, 20)]).barrier().correct().cut();
    log.tick("a", 30).send("a", &[(25, 0, 3)]).correct().send("a", &[(50, 0, 1)]).tick("a", 60);
    assert_eq!(numbers(&log.replay(Scope::All), "t1"), [100, 120, 123, 124]);
}

#[test]
fn a_total_says_so_and_keeps_its_state_if_the_log_with_those_events_is_gone() {
    let mut log = Log::new(1);
    log.takes_late = true;
    log.apply(&rules(&[&total("TRIGGER", "t1", "a")]));
    log.tick("a", 10).send("a", &[(5, 0, 100)]).barrier().correct();
    log.tick("a", 20).send("a", &[(15, 0, 20)]).barrier().correct().cut();
    let gone_at = log.steps.len();
    log.tick("a", 30).send("a", &[(25, 0, 3)]).correct().send("a", &[(50, 0, 1)]).tick("a", 60);
    let (mut whole, mut records) = (Whole::new(Compute::start(Scope::All, None).unwrap()), Vec::new());
    for (nth, step) in log.steps.iter().enumerate() {
        if nth == gone_at {
            whole.lose_first_checkpoint();
        }
        records.extend(whole.take(step.clone()).unwrap());
    }
    assert_eq!(numbers(&records, "t1"), [100, 120, 121]);
    assert!(json(&records[2]).contains("the log is too short to evaluate late events"));
}

#[test]
fn an_event_that_was_too_old_counts_once_a_later_one_of_its_key_is_evaluated() {
    let mut log = young_total();
    log.send("a", &[(15, 0, 1)]).correct().tick("a", 40).send("a", &[(35, 0, 10)]).correct();
    assert_eq!(numbers(&log.replay(Scope::All), "t1"), [111]);
}

#[test]
fn an_event_that_the_cut_has_overtaken_is_named_and_stays_out() {
    let mut log = Log::new(1);
    log.takes_late = true;
    log.apply(&rules(&[&total("TRIGGER", "t1", "a")])).tick("a", 10).barrier().cut();
    log.send("a", &[(5, 0, 100)]).correct().tick("a", 20).send("a", &[(15, 0, 1)]).correct();
    let records = log.replay(Scope::All);
    assert!(json(&records[0]).contains("the log was cut before 1 late events"));
    assert_eq!(numbers(&records, "t1"), [1]);
}

fn counted(tail: &str) -> String {
    format!(
        "CREATE TRIGGER counted AS SELECT k, count(*) AS c FROM TUMBLE(a, ts, INTERVAL '10' SECOND)
         GROUP BY k, window_start, window_end {tail};"
    )
}

#[test]
fn a_backfill_and_a_new_reader_do_not_cost_a_total_what_it_has_from_before_the_log() {
    let (mut log, first) = (Log::new(1), total("TRIGGER", "t1", "a"));
    log.takes_late = true;
    log.apply(&rules(&[&first])).send("a", &[(1, 0, 100)]).tick("a", 10).barrier().cut();
    log.backfill("a", &[(2, 1, 7)]).apply(&rules(&[&first, &total("TRIGGER", "t2", "t1")]));
    log.tick("a", 20).send("a", &[(15, 0, 1)]).correct().send("a", &[(50, 0, 2)]).tick("a", 60);
    assert_eq!(numbers(&log.replay(Scope::All), "t1"), [100, 101, 103]);
}

#[test]
fn a_backfill_does_not_stand_in_for_events_that_were_cut_off() {
    let mut log = Log::new(1);
    log.takes_late = true;
    log.apply(&rules(&[])).send("a", &[(11, 0, 0)]).tick("a", 12).barrier().backfill("a", &[(1, 1, 0)]);
    log.apply(&rules(&[&counted("HAVING count(*) > 1")])).send("a", &[(13, 0, 0)]).tick("a", 30).cut();
    log.send("a", &[(14, 0, 0)]).correct();
    assert_eq!(numbers(&log.replay(Scope::All), "counted"), [2]);
}

#[test]
fn a_suppression_that_began_before_the_log_outlasts_a_late_event_that_changes_nothing() {
    let mut log = Log::new(1);
    log.takes_late = true;
    log.apply(&rules(&[])).send("a", &[(1, 0, 0)]).tick("a", 10).barrier();
    log.apply(&rules(&[&counted("SUPPRESS BY k FOR INTERVAL '15' SECOND")]));
    for window in 1..=10 {
        log.send("a", &[(window * 10 + 1, 0, 0)]).tick("a", window * 10 + 10);
    }
    log.cut().send("a", &[(102, 0, 0)]).correct().send("a", &[(111, 0, 0), (112, 0, 0)]).tick("a", 120);
    assert_eq!(numbers(&log.replay(Scope::All), "counted"), [1; 5]);
}

#[test]
fn a_total_takes_late_events_although_the_checkpoints_lack_another() {
    let mut log = Log::new(1);
    log.takes_late = true;
    let other = "CREATE TRIGGER away AS SELECT ts, k, max(n) OVER (PARTITION BY k ORDER BY ts) AS n FROM a;";
    log.apply(&rules(&[&total("TRIGGER", "t1", "a"), other]));
    log.tick("a", 10).send("a", &[(5, 0, 100)]).barrier().correct().tick("a", 20).barrier().cut();
    log.anchors[0].lacking.insert("away".into());
    log.tick("a", 30).send("a", &[(25, 0, 3)]).correct();
    let records = log.replay(Scope::All);
    assert_eq!((numbers(&records, "t1"), numbers(&records, "away")), (vec![100, 103], vec![100]));
    assert!(records.iter().any(|it| it.item.name.is("away") && json(it).contains("the log is too short")));
}

#[test]
fn a_row_that_a_backfill_has_undone_and_a_late_event_restores_does_not_alert_again() {
    let (mut log, tail) = (Log::new(1), "HAVING sum(n) > 0");
    log.takes_late = true;
    log.apply(&rules(&[&counted(tail)])).send("a", &[(1, 0, 5), (2, 1, -5)]).tick("a", 20);
    log.backfill("a", &[(3, 0, -9)]).tick("a", 30);
    log.send("a", &[(4, 0, 9), (5, 1, 6)]).correct();
    // The second is the other key's, which has never alerted.
    assert_eq!(numbers(&log.replay(Scope::All), "counted"), [1, 2]);
}

#[test]
fn a_reader_repeats_no_alert_if_it_has_a_backfill_that_its_view_lacks() {
    let (view, mut log) = (total("VIEW", "v", "a"), Log::new(1));
    let reader = "CREATE TRIGGER odd AS SELECT n FROM v QUALIFY max(n) OVER (ORDER BY ts) % 2 = 1;";
    log.takes_late = true;
    log.apply(&rules(&[&view])).send("a", &[(1, 0, 2)]).tick("a", 10).backfill("a", &[(2, 0, 1)]);
    log.apply(&rules(&[&view, reader])).send("a", &[(20, 0, 3)]).tick("a", 30).send("a", &[(15, 0, 1)]).correct();
    let (rejects, alerts): (Vec<_>, Vec<_>) = log.replay(Scope::All).into_iter().partition(|it| it.item.is_reject());
    assert_eq!(numbers(&alerts, "odd"), [5]);
    assert!(json(&rejects[0]).contains("because `v` does without a backfill"));
}
