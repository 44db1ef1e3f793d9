//! `epzilla demo`: a local system with triggers on made-up traffic, to look at in the console.

mod traffic;

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use epzilla_client::{Apply, Client, ErrorKind};
use epzilla_common::host::Host;
use traffic::Traffic;

use super::Verdict;
use super::up::Up;
use crate::console;
use crate::error::{Error, Result};

const STEP: Duration = Duration::from_millis(200);
/// So much of the past comes first, so that every trigger has fired by the time anyone looks.
const HISTORY_STEPS: i64 = 1_500;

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
    let client = Client::connect(config).await?;
    client.apply(Apply::new().sql("demo.sql", include_str!("rules.sql"))).await?;
    _ = console::print(&format!("the demo runs; open {console}"));
    let (host, mut producer, mut traffic) = (Host::os(), client.producer(), Traffic::default());
    let step_ms = STEP.as_millis() as i64;
    let mut next_ms = host.now().0 / 1_000 - HISTORY_STEPS * step_ms;
    loop {
        let now_ms = host.now().0 / 1_000;
        next_ms = next_ms.max(now_ms - HISTORY_STEPS * step_ms);
        while next_ms <= now_ms {
            for sighting in traffic.step(next_ms) {
                // Members may be killed to see what happens, and the traffic goes on.
                match producer.send("sightings", &sighting).await {
                    Err(error) if error.kind() != ErrorKind::Unavailable => console::warn(error),
                    _ => {}
                }
            }
            next_ms += step_ms;
        }
        tokio::time::sleep(STEP).await;
    }
}
