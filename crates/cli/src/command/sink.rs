//! `epzilla sink`: tests a sink, and deals with the alerts that its receiver has refused.

use epzilla_catalog::Refused;
use epzilla_client::{Client, internal};
use epzilla_gateway::view;
use epzilla_model::Name;
use epzilla_protocol::sinks::{DiscardRefused, ListRefused, Offered, Prompt};

use super::Verdict;
use super::status::grid;
use crate::console::{self, counted};
use crate::error::{Error, Result};
use crate::remote::{self, Remote};

#[derive(clap::Subcommand)]
pub enum Sink {
    /// Send a made-up alert, and show the receiver's answer
    Test(Target),
    /// List the alerts that the receiver has refused, with its explanations
    Refused {
        #[command(flatten)]
        target: Target,
        /// Print one JSON object for each, with the whole alert
        #[arg(long)]
        json: bool,
    },
    /// Send refused alerts again
    Resend(Choice),
    /// Take refused alerts off the list without sending them
    Discard(Choice),
}

#[derive(clap::Args)]
pub struct Target {
    /// The sink
    name: String,

    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub struct Choice {
    #[command(flatten)]
    target: Target,

    /// Only those whose id starts so [default: all]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

impl Sink {
    pub fn execute(self) -> Result<Verdict> {
        match &self {
            Self::Test(target) => target.remote.run(async |client| target.test(client).await),
            Self::Refused { target, json } => target.remote.run(async |client| target.show(client, *json).await),
            Self::Resend(choice) => choice.target.remote.run(async |client| choice.resend(client).await),
            Self::Discard(choice) => choice.target.remote.run(async |client| choice.discard(client).await),
        }
    }
}

impl Target {
    async fn prompt(&self, client: &Client, refused: Option<String>) -> Result<Offered> {
        Ok(internal::ask_within(client, &Prompt { sink: Name::new(&self.name), refused }, Prompt::WITHIN).await?)
    }

    async fn test(&self, client: &Client) -> Result<Verdict> {
        match self.prompt(client, None).await? {
            Offered::Delivered => {
                console::print(&format!("{} has delivered a test alert", self.name)).map(|()| Verdict::Passed)
            }
            Offered::Refused(why) | Offered::Failed(why) => {
                console::note(format_args!("{} has not delivered the test alert: {why}", self.name));
                Ok(Verdict::Failed)
            }
        }
    }

    async fn refused(&self, client: &Client) -> Result<Vec<Refused>> {
        let (mut all, mut request) = (Vec::new(), ListRefused { sink: Name::new(&self.name), after: None });
        loop {
            let page = internal::ask(client, &request).await?;
            let Some(last) = page.last() else { return Ok(all) };
            request.after = Some((last.count, last.id.clone()));
            all.extend(page);
        }
    }

    async fn show(&self, client: &Client, as_json: bool) -> Result<Verdict> {
        let all = Vec::from_iter(self.refused(client).await?.iter().map(view::Refused::of));
        if as_json {
            all.iter().try_for_each(remote::print_json)?;
        } else if all.is_empty() {
            console::note(format_args!("{} has no refused alert", self.name));
        } else {
            let cells = all.into_iter().map(|view::Refused { id, refused_at, explanation, alert, .. }| {
                let alert: serde_json::Value = serde_json::from_str(alert.get()).unwrap_or_default();
                [id, alert["trigger"].as_str().unwrap_or_default().into(), refused_at, explanation]
            });
            console::print(&grid::lines(["ID", "TRIGGER", "REFUSED", "EXPLANATION"], cells).join("\n"))?;
        }
        Ok(Verdict::Passed)
    }
}

impl Choice {
    async fn ids(&self, client: &Client) -> Result<Vec<String>> {
        let all = Vec::from_iter(self.target.refused(client).await?.into_iter().map(|row| row.id));
        let starts = |id: &String, start: &String| !start.is_empty() && id.starts_with(&start.to_lowercase());
        if let Some(start) = self.ids.iter().find(|start| !all.iter().any(|id| starts(id, start))) {
            return Err(Error::new(format!("{} has no refused alert {start}", self.target.name)));
        }
        Ok(all.into_iter().filter(|id| self.ids.is_empty() || self.ids.iter().any(|start| starts(id, start))).collect())
    }

    /// It goes on after a refusal, and stops when the receiver takes nothing.
    async fn resend(&self, client: &Client) -> Result<Verdict> {
        let (ids, mut delivered) = (self.ids(client).await?, 0);
        for id in &ids {
            match self.target.prompt(client, Some(id.clone())).await? {
                Offered::Delivered => delivered += 1,
                Offered::Refused(why) => console::note(format_args!("{id} is refused again: {why}")),
                Offered::Failed(why) => {
                    console::note(format_args!("{id} is not delivered: {why}"));
                    break;
                }
            }
        }
        console::print(&format!("{delivered} of {} delivered", counted(ids.len() as u64, "alert")))?;
        Ok(if delivered == ids.len() { Verdict::Passed } else { Verdict::Failed })
    }

    async fn discard(&self, client: &Client) -> Result<Verdict> {
        let request = DiscardRefused { sink: Name::new(&self.target.name), ids: self.ids(client).await? };
        internal::ask(client, &request).await?;
        console::print(&format!("{} discarded", counted(request.ids.len() as u64, "alert"))).map(|()| Verdict::Passed)
    }
}
