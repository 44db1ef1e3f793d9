//! `epzilla audit`: lists who has changed what, and when.

use epzilla_client::internal;
use epzilla_gateway::view;
use epzilla_protocol::access::ListActs;

use super::Verdict;
use super::status::grid;
use crate::console;
use crate::error::Result;
use crate::remote::{self, Remote};

#[derive(clap::Args)]
pub struct Audit {
    /// Only what this token has done
    #[arg(long, value_name = "NAME")]
    token: Option<String>,

    /// Print one JSON object for each act
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Audit {
    pub fn execute(self) -> Result<Verdict> {
        let acts = self.remote.run(async |client| {
            let (mut acts, mut request) =
                (Vec::new(), ListActs { after: None, newest_first: false, token: self.token.clone() });
            loop {
                let page = internal::ask(client, &request).await?;
                let Some(last) = page.last() else { return Ok(acts) };
                request.after = Some(last.index);
                acts.extend(page.into_iter().map(view::Act::of));
            }
        })?;
        if self.json {
            acts.iter().try_for_each(remote::print_json)?;
        } else if acts.is_empty() {
            console::note("nothing has been recorded");
        } else {
            let row = |act: view::Act| [act.time, act.token.unwrap_or("-".into()), act.action, act.detail];
            console::print(&grid::lines(["TIME", "TOKEN", "ACTION", "DETAIL"], acts.into_iter().map(row)).join("\n"))?;
        }
        Ok(Verdict::Passed)
    }
}
