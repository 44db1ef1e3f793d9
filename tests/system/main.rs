//! The distributed system, as real processes on loopback.

#![cfg(unix)]

mod brokers;
mod changes;
mod containment;
mod crowds;
mod disks;
mod elastic;
mod encodings;
mod faults;
mod forming;
mod harness;
mod health;
mod http;
mod live_time;
#[cfg(target_os = "linux")]
mod privileged;
mod recovery;
mod refusals;
mod same_alerts;
#[allow(dead_code, reason = "the tests of the commands on files use the rest")]
#[path = "../cli/sandbox.rs"]
mod sandbox;
mod scenarios;
mod sdk;
mod security;
mod sinks;
mod stored;
mod teams;
mod upgrade;
