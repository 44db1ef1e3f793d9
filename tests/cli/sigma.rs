//! `epzilla sigma`: its files, options and reports. The meaning of the rules is tested in their own crate.

use std::fs;
use std::path::Path;

use crate::sandbox::{Finished, Sandbox, epzilla};

const RULE: &str = "title: Root\ndetection: {s: {user: root}, condition: s}\n";

#[test]
fn the_cookbook_s_rules_are_what_its_command_prints() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let read = |file| fs::read_to_string(root.join(file)).unwrap();
    let words = "sigma examples/sigma --stream events --mapping sysmon --time UtcTime";
    let cookbook = read("docs/cookbook.md");
    assert!(cookbook.contains(words) && cookbook.contains(&read("examples/sigma/whoami.yml")));
    let run = Finished::of(epzilla(words).current_dir(&root)).expect(0, &["1 trigger"]);
    assert_eq!(run.stdout, read("examples/sigma/rules.sql"));
}

#[test]
fn a_bad_rule_is_named_and_the_rest_run() {
    let wide = "title: Wide\ndetection: {s: {a: 1, b: 1, c: 1, d: 1, e: 1, f: 1, g: 1, h: 1, i: 1}, condition: s}";
    let sandbox = Sandbox::with(&[
        ("rules/bad.yml", &RULE.replace("user", "user|nope")),
        ("rules/deep/good.yaml", RULE),
        ("rules/wide.yml", wide),
        ("map.yml", "fields: {user: who.name}"),
        ("events.jsonl", "{\"who\": {\"name\": \"ROOT\"}}\n{\"user\": \"root\"}\n"),
    ]);
    sandbox.write("rules/binary.yml", b"title: \xff");
    let phrases = ["bad.yml:1: \"Root\": Unknown modifier", "binary.yml:1", "2 triggers, 2 rules not converted"];
    sandbox.write("rules.sql", sandbox.run("sigma rules --stream e --mapping map.yml").expect(1, &phrases).stdout);
    let run = sandbox.run("run rules.sql -i e=events.jsonl").expect(0, &["columns of e are NULL in every event"]);
    assert_eq!((run.stdout.lines().count(), run.stderr.lines().count()), (1, 2), "{run:?}");
    assert!(run.column("record").contains("ROOT"));
}

#[test]
fn a_mistake_in_the_arguments_prints_no_rules() {
    let sandbox = Sandbox::with(&[("r.yml", RULE), ("empty.yml", ""), ("map.yml", "fields: {user: {sql: 'nope(1)'}}")]);
    let cases = [
        ("r.yml lost.yml --stream e", "cannot read lost.yml"),
        ("empty.yml --stream e", "no rule was converted"),
        ("r.yml --stream select", "no keyword"),
        ("r.yml --stream e --mapping splunk", "sysmon and ecs"),
        ("r.yml --stream e --mapping map.yml", "nope"),
    ];
    for (words, phrase) in cases {
        assert_eq!(sandbox.run(&format!("sigma {words}")).expect(2, &[phrase]).stdout, "");
    }
}
