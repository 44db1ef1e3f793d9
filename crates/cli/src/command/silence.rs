//! `epzilla silence`: keeps some alerts from every sink for a while.

use epzilla_client::internal;
use epzilla_common::host::Host;
use epzilla_gateway::view::{self, NewSilence};
use epzilla_model::words;
use epzilla_protocol::sinks::{AddSilence, EndSilence, ListSilences};

use super::Verdict;
use super::status::grid;
use crate::console;
use crate::error::{Error, Result};
use crate::remote::{self, Remote};

#[derive(clap::Subcommand)]
pub enum Silence {
    /// Keep the alerts that meet all the conditions from every sink. They are still stored
    Add(Box<Add>),
    /// List the silences that have not ended
    List {
        /// Print one JSON object for each
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        remote: Remote,
    },
    /// End a silence now
    End {
        #[arg(value_parser = view::Silence::parse_id)]
        id: u32,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(clap::Args)]
pub struct Add {
    /// Only this trigger's alerts. May be repeated
    #[arg(long, value_name = "NAME")]
    trigger: Vec<String>,

    /// Only those with this label. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = words::label)]
    label: Vec<(String, String)>,

    /// Only those with this value in a column. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = words::label)]
    column: Vec<(String, String)>,

    /// Only this owner's
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,

    /// How long it lasts, such as 2h
    #[arg(long = "for", value_name = "LENGTH", required_unless_present = "until")]
    length: Option<String>,

    /// When it begins, in UTC unless a zone is named [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// When it ends
    #[arg(long, value_name = "TIME", conflicts_with = "length")]
    until: Option<String>,

    /// For those who find it later
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// Print it as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Silence {
    pub fn execute(self) -> Result<Verdict> {
        match self {
            Self::Add(add) => add.execute()?,
            Self::List { json, remote } => list(json, &remote)?,
            Self::End { id, remote } => {
                remote.run(async |client| Ok(internal::ask(client, &EndSilence { id }).await?))?;
                console::print(&format!("the silence {id:08x} has ended"))?;
            }
        }
        Ok(Verdict::Passed)
    }
}

impl Add {
    fn execute(self) -> Result<()> {
        let conditions = |pairs: Vec<(String, String)>| {
            let (count, all) = (
                pairs.len(),
                std::collections::BTreeMap::from_iter(pairs.into_iter().map(|(name, it)| (name, it.into()))),
            );
            let twice = || Error::with_help("no alert has two values under one name", "add a silence for each value");
            if all.len() == count { Ok(all) } else { Err(twice()) }
        };
        let wanted = NewSilence {
            triggers: self.trigger,
            labels: conditions(self.label)?,
            columns: conditions(self.column)?,
            owner: self.owner,
            from: self.from,
            until: self.until,
            r#for: self.length,
            reason: self.reason.unwrap_or_default(),
        };
        let host = Host::os();
        let request = AddSilence(wanted.into_row(host.random() as u32, host.now()).map_err(Error::new)?);
        let row = self.remote.run(async |client| Ok(internal::ask(client, &request).await?))?;
        match self.json {
            true => remote::print_json(&view::Silence::of(row)),
            false => console::print(&format!("{:08x} silences {row} until {}", row.id, row.until)),
        }
    }
}

fn list(as_json: bool, remote: &Remote) -> Result<()> {
    let rows = remote.run(async |client| Ok(internal::ask(client, &ListSilences {}).await?))?;
    if as_json {
        return rows.into_iter().try_for_each(|row| remote::print_json(&view::Silence::of(row)));
    } else if rows.is_empty() {
        console::note("there is no silence");
    }
    let cells = rows.iter().map(|it| {
        [format!("{:08x}", it.id), it.from.to_string(), it.until.to_string(), it.to_string(), it.reason.clone()]
    });
    console::print(&grid::lines(["ID", "FROM", "UNTIL", "ALERTS", "REASON"], cells).join("\n"))
}
