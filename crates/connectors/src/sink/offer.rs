//! Sends a test alert or a refused one, apart from the sink's own task, and tells the receiver's answer.

use std::time::Duration;

use epzilla_alerts::{Alert, Body, Header, Item, Kind, Row, page};
use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Context, Router, Serve};
use epzilla_member::Member;
use epzilla_model::{Digest, Name, Value};
use epzilla_protocol::services::OfferService;
use epzilla_protocol::sinks::{Offer, Offered};
use tokio::time::{sleep, timeout};

use super::Outgoing;
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::registry;

/// Less than the dispatcher waits.
const WITHIN: Duration = Duration::from_secs(22);

#[derive(Clone)]
struct Server(Host);

pub fn serve(member: &Member, router: &mut Router) {
    router.add(Server(member.host().clone()).serve(), Serve::serve);
}

impl OfferService for Server {
    async fn offer(self, _: Context, offer: Offer) -> Answer<Offered> {
        let outcome = timeout(WITHIN, deliver(&self.0, offer)).await;
        Ok(match outcome.unwrap_or_else(|_| Err("the receiver has not answered in time".into())) {
            Ok(()) => Offered::Delivered,
            Err(Failure { is_refusal: true, message, .. }) => Offered::Refused(message),
            Err(Failure { message, .. }) => Offered::Failed(message),
        })
    }
}

async fn deliver(host: &Host, Offer { sink, page }: Offer) -> Result<()> {
    let options = Options(epzilla_definitions::sink_options(&sink));
    let kind = registry::sink(&options)?;
    let item = match page {
        Some(page) => {
            // Refused alerts are sent one after the other.
            sleep(super::limits(kind, &options).gap.unwrap_or_default()).await;
            page::decode::<((), Item)>(&page)?.pop().ok_or("the alert is damaged")?.1
        }
        None => test_alert(host, &sink.name, &sink.owner),
    };
    (kind.open)(&options).await?.deliver(&[Outgoing::new(item)?]).await.map(drop)
}

fn test_alert(host: &Host, sink: &Name, owner: &str) -> Item {
    let header = Header::new(Kind::Trigger, Name::new(owner), vec!["message".into()]);
    let row = Row::of(&[Value::text(&format!("This is a test of the sink {sink}. Nothing has happened."))]);
    let alert = Alert { id: Digest::of(&host.random_id()), time: Some(host.now()), row };
    Item { name: "epzilla_test".into(), header: header.share(), body: Body::Alert(alert) }
}
