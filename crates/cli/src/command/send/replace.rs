//! `--replace`: all rows go in one batch, and only once all files have been read and found good enough.

use epzilla_client::internal::Window;
use epzilla_client::{Client, ErrorKind};
use epzilla_model::{Batch, codec};
use epzilla_pipeline::{Feed, InputReport, Next};
use epzilla_protocol::ingest::{MAX_BATCH_BYTES, Submit, Submitted};

use super::account::Account;
use super::pack::Packer;
use crate::console;
use crate::error::{Error, Result};

pub async fn table(
    client: &Client,
    mut feed: Feed,
    packer: Packer,
    account: &mut Account,
    max_rejects: u64,
) -> Result<Vec<InputReport>> {
    let name = &packer.schema.name;
    let (mut rows, mut malformed, mut bytes) = (Batch::new(&packer.schema, 0), Vec::new(), 0);
    let reports = loop {
        match feed.next_block()? {
            Next::End(reports) => break reports,
            Next::Block(events, found) => {
                account.add_malformed(&found)?;
                if account.rejects() <= max_rejects {
                    bytes += codec::encode(&events.batch).len();
                    bytes += found.iter().map(|bad| bad.message.len() + bad.record.len()).sum::<usize>();
                    rows.append(&events.batch);
                    malformed.extend(found);
                }
            }
        }
        if bytes > MAX_BATCH_BYTES {
            let message = format!("--replace takes at most {} MiB of rows", MAX_BATCH_BYTES >> 20);
            return Err(Error::with_help(message, "replace the table with a first part, and send the rest without"));
        }
    };
    if account.rejects() > max_rejects {
        let note = format_args!("{name} was not replaced, because there are more rejects than --max-rejects allows");
        account.progress.above(|| console::note(note));
        return Ok(reports);
    }
    // That is what a failed export leaves behind.
    if feed.monitor.bytes() == 0 {
        let help = "to empty the table, give a file with only a header, or with `[]`";
        return Err(Error::with_help(format!("the input has no bytes at all, so {name} was not replaced"), help));
    }
    submit(client, Submit { replace: true, ..packer.submit(&rows, &malformed, &feed.inputs) }, account).await?;
    account.add_durable(&rows);
    Ok(reports)
}

async fn submit(client: &Client, submit: Submit, account: &mut Account) -> Result<()> {
    let mut window = Window::new(client, false);
    window.push(submit, ());
    match window.next().await.and_then(|((), outcome)| outcome) {
        Ok(Submitted::Taken { .. }) => Ok(()),
        Ok(Submitted::Refused(why)) => Err(Error::new(why)),
        Err(error) => {
            if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Expired) {
                let note = "the table is either replaced whole or as it was; sending it again does no harm";
                account.progress.above(|| console::note(note));
            }
            Err(error.into())
        }
    }
}
