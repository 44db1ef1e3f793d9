//! Sends a test alert or a refused one, apart from the sink's own task, and tells the receiver's answer.

use std::sync::Arc;
use std::time::Duration;

use epzilla_alerts::{Alert, Body, Header, Item, Kind, Row, page};
use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Context, Router, Serve};
use epzilla_member::Member;
use epzilla_model::{Digest, Name, Value};
use epzilla_protocol::alerts::Start;
use epzilla_protocol::services::OfferService;
use epzilla_protocol::sinks::{Offer, Offered};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::Outgoing;
use super::history::History;
use crate::connector::Receiver;
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::registry;

/// Less than the dispatcher waits.
const WITHIN: Duration = Duration::from_secs(22);

#[derive(Clone)]
struct Server {
    member: Member,
    /// Of the last pager, so that sending many alerts again reads the alert log once.
    history: Arc<Mutex<Option<History>>>,
}

pub fn serve(member: &Member, router: &mut Router) {
    router.add(Server { member: member.clone(), history: Arc::default() }.serve(), Serve::serve);
}

impl OfferService for Server {
    async fn offer(self, _: Context, offer: Offer) -> Answer<Offered> {
        let outcome = timeout(WITHIN, self.deliver(offer)).await;
        Ok(match outcome.unwrap_or_else(|_| Err("the receiver has not answered in time".into())) {
            Ok(()) => Offered::Delivered,
            Err(Failure { is_refusal: true, message, .. }) => Offered::Refused(message),
            Err(Failure { message, .. }) => Offered::Failed(message),
        })
    }
}

impl Server {
    async fn deliver(&self, Offer { sink, page }: Offer) -> Result<()> {
        let options = Options(epzilla_definitions::sink_options(&sink));
        let kind = registry::sink(&options)?;
        let alert = Outgoing::new(match page {
            Some(page) => {
                // Refused alerts are sent one after the other.
                sleep(super::limits(kind, &options).gap.unwrap_or_default()).await;
                page::decode::<((), Item)>(&page)?.pop().ok_or("the alert is damaged")?.1
            }
            None => test_alert(self.member.host(), &sink.name, &sink.owner),
        })?;
        let told = if kind.receiver == Receiver::Pager && alert.incident.is_some() {
            let (selector, mut history) = (epzilla_definitions::selector(&sink), self.history.lock().await);
            let takes_withdrawals = super::takes_withdrawals(kind, &options);
            history.take_if(|history| !history.is_of(&selector, takes_withdrawals));
            let history = history.get_or_insert_with(|| History::new(selector, takes_withdrawals, Start::Oldest));
            history.read(&self.member, u64::MAX).await?;
            history.incidents.again(alert)
        } else {
            vec![alert]
        };
        let receiver = (kind.open)(&options).await?;
        for alert in told {
            receiver.deliver(&[alert]).await?;
        }
        Ok(())
    }
}

fn test_alert(host: &Host, sink: &Name, owner: &str) -> Item {
    let header = Header::new(Kind::Trigger, Name::new(owner), vec!["message".into()]);
    let row = Row::of(&[Value::text(&format!("This is a test of the sink {sink}. Nothing has happened."))]);
    let alert = Alert { id: Digest::of(&host.random_id()), time: Some(host.now()), row };
    Item { name: "epzilla_test".into(), header: header.share(), body: Body::Alert(alert) }
}
