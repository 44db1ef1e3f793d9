//! `epzilla advance`: raises watermarks, which closes a replay of history.

use epzilla_client::internal;
use epzilla_model::read::TimeReader;
use epzilla_model::{Name, SchemaKind, Time};
use epzilla_protocol::ingest::{self, Advanced, Describe};

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::remote::Remote;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Advance {
    /// The new watermark, spelled as in an event; UTC unless it names a zone
    #[arg(value_name = "TIME", value_parser = |text: &str| TimeReader::default().time(text.trim()))]
    time: Time,

    /// The stream whose watermark rises. May be repeated
    #[arg(short, long = "stream", value_name = "NAME", group = "which")]
    streams: Vec<String>,

    /// Every stream that has a watermark
    #[arg(long, group = "which")]
    all: bool,

    /// Allow a time after now, although every event before it will be late
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Advance {
    pub fn execute(self) -> Result<Verdict> {
        let names: Vec<_> = self.streams.iter().map(|name| Name::new(name)).collect();
        self.remote.run(async |client| {
            // A watermark cannot be lowered again, so a wrong name must come out before any has moved.
            for name in &names {
                let input = internal::ask(client, &Describe { name: name.clone() }).await?;
                if !matches!(input.kind, SchemaKind::Stream { watermark: Some(_), .. }) {
                    return Err(Error::new(format!("{name} has no WATERMARK, so there is nothing to advance")));
                }
            }
            let mut advanced = Vec::new();
            for stream in names.iter().cloned().map(Some).chain(self.all.then_some(None)) {
                let request = ingest::Advance { stream, watermark: self.time, force: self.force };
                advanced.extend(internal::ask(client, &request).await?);
            }
            if advanced.is_empty() {
                console::warn("no stream has a WATERMARK, so nothing was advanced");
            }
            console::print(&advanced.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
            Ok(Verdict::Passed)
        })
    }
}

fn describe(Advanced { stream, before, after }: &Advanced) -> String {
    match *before {
        _ if before == after => format!("{stream}: the watermark is already at {after}"),
        Time::START => format!("{stream}: the watermark is now at {after}"),
        _ => format!("{stream}: the watermark is now at {after}, up from {before}"),
    }
}
