//! The distributed system, as real processes on loopback.

#![cfg(unix)]

#[cfg(target_os = "linux")]
mod background;
mod brokers;
mod changes;
mod containment;
mod crowds;
mod cut_over;
mod disks;
mod elastic;
mod encodings;
mod faults;
mod following;
mod forming;
mod harness;
mod health;
mod http;
mod investigating;
mod lapses;
mod late;
mod live_time;
mod postgresql;
#[cfg(target_os = "linux")]
mod privileged;
mod questions;
mod recovery;
mod refusals;
mod same_alerts;
#[allow(dead_code, reason = "the tests of the commands on files use the rest")]
#[path = "../cli/sandbox.rs"]
mod sandbox;
mod scenarios;
mod sdk;
mod security;
mod shippers;
mod sinks;
mod stages;
mod state;
mod stored;
mod teams;
mod upgrade;
