//! Followers and idle connections keep nobody else out.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::harness::web::{Ask, Web};
use crate::harness::{System, eventually};

const RULES: &str = "CREATE STREAM e (n BIGINT); CREATE TRIGGER seen AS SELECT n FROM e";

fn connect(web: &Web) -> TcpStream {
    TcpStream::connect(web.url.trim_start_matches("http://")).unwrap()
}

/// With the status of the answer.
fn follow(web: &Web) -> (BufReader<TcpStream>, String) {
    let (mut connection, mut line) = (BufReader::new(connect(web)), String::new());
    connection.get_mut().write_all(b"GET /v1/alerts?follow HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    connection.read_line(&mut line).unwrap();
    (connection, line.split(' ').nth(1).unwrap().into())
}

fn assert_serves(web: &Web, events: &str) {
    web.get("/healthz").expect(200);
    assert!(web.get("/metrics").send().unwrap().text().unwrap().contains("epzilla_majority 1"));
    web.post("/v1/streams/e/events", events).expect(200);
}

fn assert_gets(follower: &mut BufReader<TcpStream>, numbers: &[u32]) {
    let alerts = follower.lines().map(Result::unwrap).filter(|line| line.starts_with("data: "));
    let number = |line: String| serde_json::from_str::<serde_json::Value>(&line[6..]).unwrap()["row"]["n"].clone();
    assert_eq!(alerts.take(numbers.len()).map(number).collect::<Vec<_>>(), numbers);
}

#[test]
fn five_thousand_followers_get_every_alert_beside_idle_connections() {
    epzilla_common::raise_file_limit();
    let system = System::up("");
    let web = Web::of(&system);
    system.apply(RULES);
    assert_serves(&web, "n\n1");
    let mut followers: Vec<_> = (0..5_000).map(|_| follow(&web)).collect();
    assert!(followers.iter().all(|(_, status)| status == "200"));
    let _idle: Vec<_> = (0..600).map(|_| connect(&web)).collect();
    assert_serves(&web, "n\n2\n3");
    followers.iter_mut().for_each(|(follower, _)| assert_gets(follower, &[1, 2, 3]));
}

#[test]
fn a_follower_too_many_is_refused_and_idle_connections_give_way() {
    epzilla_common::raise_file_limit();
    let system = System::with_settings("max_followers = 2").started("");
    let web = Web::of(&system);
    system.apply(RULES);
    let (first, (mut second, _)) = (follow(&web), follow(&web));
    web.get("/v1/alerts?follow").refused(503, "2 followers");

    let _idle: Vec<_> = (0..4_500).map(|_| connect(&web)).collect();
    assert_serves(&Web::of(&system), "n\n1");
    assert_gets(&mut second, &[1]);
    drop(first);
    let (mut third, _) = eventually("there is room", || Some(follow(&web)).filter(|(_, status)| status == "200"));
    assert_gets(&mut third, &[1]);
}
