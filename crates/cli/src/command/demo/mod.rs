//! `epzilla demo`: a local system that watches made-up card payments for fraud, to look at in the console.
//!
//! It has a day of history, a rule that has been tuned once, a silence, and a receiver that has refused an alert.

mod traffic;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use epzilla_catalog::Silence;
use epzilla_client::{Apply, Client, ErrorKind, Producer, internal};
use epzilla_common::host::Host;
use epzilla_model::{DAY, Time};
use epzilla_protocol::sinks::AddSilence;
use tokio::net::{TcpListener, UdpSocket};
use traffic::{STEP_MS, TEST_CARD, Traffic};

use super::Verdict;
use super::up::Up;
use crate::console;
use crate::error::{Error, Result};

const HISTORY_MS: i64 = DAY / 1_000;
/// History is sent in pieces of this length, one stream after the other, so that its batches are large.
const PIECE_MS: i64 = 60_000;
/// The case desk refuses this one of the alerts that it is offered.
const REFUSED_NTH: u64 = 500;

#[derive(clap::Args)]
pub struct Demo {
    /// The console's port [default: a free one]
    #[arg(long, value_name = "PORT")]
    http: Option<u16>,
}

impl Demo {
    pub fn execute(self) -> Result<Verdict> {
        let folder = tempfile::Builder::new()
            .prefix("epzilla-demo-")
            .tempdir()
            .map_err(|cause| Error::cannot("make a folder", cause))?;
        Up::for_demo(folder.path(), self.http).execute_with(drive)
    }
}

async fn drive(config: &Path, console: &str) -> Result<Infallible> {
    let (host, client) = (Host::os(), Client::connect(config).await?);
    let (desk_port, syslog_port, terminal) = open_ports().await.map_err(|cause| Error::cannot("open a port", cause))?;
    let rules = include_str!("rules.sql")
        .replace("{desk_port}", &desk_port.to_string())
        .replace("{syslog_port}", &syslog_port.to_string());
    for large in ["1000", "1500"] {
        client.apply(Apply::new().sql("demo.sql", rules.replace("{large}", large))).await?;
    }
    internal::ask(&client, &AddSilence(silence(host.now()))).await?;

    let start_ms = host.now().0 / 1_000;
    let mut feed =
        Feed { producer: client.producer(), traffic: Traffic::new(start_ms), next_ms: start_ms - HISTORY_MS };
    feed.send_until(start_ms).await;
    feed.producer.flush().await?;
    _ = console::print(&format!("the demo runs; open {console}"));
    loop {
        feed.send_until(host.now().0 / 1_000).await;
        if let Some(message) = feed.traffic.terminal_message() {
            let line = format!("<14>1 {} {message}", host.now());
            _ = terminal.send_to(line.as_bytes(), (Ipv4Addr::LOCALHOST, syslog_port)).await;
        }
        tokio::time::sleep(Duration::from_millis(STEP_MS as u64)).await;
    }
}

/// Starts the case desk. Gives its port, a free one for syslog, and the socket of the terminals that write there.
async fn open_ports() -> std::io::Result<(u16, u16, UdpSocket)> {
    let (anywhere, offered) = ((Ipv4Addr::LOCALHOST, 0), Arc::new(AtomicU64::new(0)));
    let open_case = async move || match offered.fetch_add(1, Relaxed) {
        REFUSED_NTH => (StatusCode::CONFLICT, "this card's case is being edited; try again later"),
        _ => (StatusCode::OK, "a case is open"),
    };
    let (desk, terminal) = (TcpListener::bind(anywhere).await?, UdpSocket::bind(anywhere).await?);
    let ports = (desk.local_addr()?.port(), UdpSocket::bind(anywhere).await?.local_addr()?.port());
    tokio::spawn(axum::serve(desk, Router::new().route("/", post(open_case))).into_future());
    Ok((ports.0, ports.1, terminal))
}

fn silence(now: Time) -> Silence {
    Silence {
        id: 1,
        triggers: vec!["card_testing".into()],
        labels: Vec::new(),
        columns: vec![("card".into(), TEST_CARD.into())],
        owner: None,
        from: now,
        until: now.plus(7 * DAY),
        reason: "the fraud team's own test card".into(),
    }
}

struct Feed {
    producer: Producer,
    traffic: Traffic,
    next_ms: i64,
}

impl Feed {
    async fn send_until(&mut self, end_ms: i64) {
        // As after the machine has slept.
        self.next_ms = self.next_ms.max(end_ms - HISTORY_MS);
        while self.next_ms <= end_ms {
            let (mut events, last_ms) = (Vec::new(), end_ms.min(self.next_ms + PIECE_MS));
            while self.next_ms <= last_ms {
                events.extend(self.traffic.step(self.next_ms));
                self.next_ms += STEP_MS;
            }
            events.sort_by_key(|(stream, _)| *stream);
            for (stream, event) in events {
                // Members may be killed to see what happens, and the traffic goes on.
                match self.producer.send(stream, &event).await {
                    Err(error) if error.kind() != ErrorKind::Unavailable => console::warn(error),
                    _ => {}
                }
            }
        }
    }
}
