//! Events, alerts and delay over the last hours.
//!
//! Each dispatcher takes samples of the whole system and keeps them in memory, so a chart is there when someone comes to
//! look. They end with the process; Prometheus is for more.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::Uri;
use axum::{Extension, Json};
use epzilla_common::Cursor;
use epzilla_common::security::Grant;
use epzilla_member::Fatal;
use epzilla_model::{Name, Time};
use epzilla_protocol::alerts::{ReadAlerts, Start};
use epzilla_protocol::status::{GetPulse, Pulse};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::query::Query;
use crate::{Gateway, Shared};

const EVERY: Duration = Duration::from_secs(5);
/// Six hours.
const MOST_SAMPLES: usize = 4_320;

/// The oldest first.
#[derive(Default)]
pub struct Samples(Mutex<VecDeque<Taken>>);

/// What happened in the `seconds` before `time`, as far as that is known.
struct Taken {
    time: Time,
    seconds: f64,
    events: Option<u64>,
    /// By owner.
    alerts: Option<Vec<(Name, u64)>>,
    behind: Option<Duration>,
}

pub async fn keep(gateway: Shared) -> Result<(), Fatal> {
    let (mut earlier, mut cursor, mut since) = (None::<Pulse>, None, Instant::now());
    loop {
        let pulse = gateway.ask_as_member(&GetPulse {}).await.ok().filter(|pulse| pulse.is_serving);
        let (time, seconds) = (gateway.member.host().now(), std::mem::replace(&mut since, Instant::now()).elapsed());
        let events = earlier.as_ref().zip(pulse.as_ref()).map(|(earlier, now)| growth(&earlier.events, &now.events));
        let alerts = new_alerts(&gateway, &mut cursor, pulse.as_ref()).await;
        if earlier.is_some() || !gateway.samples.0.lock().is_empty() {
            let behind = pulse.as_ref().and_then(|pulse| pulse.behind);
            gateway.samples.add(Taken { time, seconds: seconds.as_secs_f64(), events, alerts, behind });
        }
        sleep(if pulse.is_some() { EVERY } else { EVERY / 5 }).await;
        earlier = pulse;
    }
}

/// A stream that has been created anew counts from nothing.
fn growth(earlier: &BTreeMap<Name, u64>, now: &BTreeMap<Name, u64>) -> u64 {
    now.iter().map(|(name, count)| count.checked_sub(*earlier.get(name).unwrap_or(&0)).unwrap_or(*count)).sum()
}

/// Those after the cursor, which it moves. After a failure it begins again with the present, so that no sample gets the
/// alerts of several.
async fn new_alerts(gateway: &Gateway, cursor: &mut Option<Cursor>, pulse: Option<&Pulse>) -> Option<Vec<(Name, u64)>> {
    let last = cursor.take();
    let from = last.map(Start::After).or(pulse.map(|pulse| Start::Position(pulse.position)))?;
    let counted = gateway.count(ReadAlerts { from, ..ReadAlerts::default() }, 0).await.ok().filter(|it| !it.is_more)?;
    *cursor = Some(counted.next);
    last.map(|_| counted.tally.owners.into_iter().collect())
}

impl Samples {
    fn add(&self, sample: Taken) {
        let mut samples = self.0.lock();
        if samples.len() == MOST_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}

#[derive(Serialize, ToSchema)]
pub struct Rates {
    samples: Vec<Sample>,
}

/// A value is `null` if this dispatcher could not tell.
#[derive(Serialize, ToSchema)]
struct Sample {
    time: String,
    events_a_second: Option<f64>,
    /// Only its owner's, if the token has one.
    alerts_a_second: Option<f64>,
    /// As in the status.
    behind_seconds: Option<f64>,
}

/// A sample for every 5 seconds of the last 6 hours, or since this dispatcher started.
#[utoipa::path(
    get,
    path = "/v1/rates",
    operation_id = "rates",
    params(("since" = Option<String>, Query, description = "Only those from this time on, or from so long ago")),
    responses((status = 200, body = Rates), (status = "default", body = Problem)),
)]
pub async fn read(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<Rates>, Problem> {
    let since = Query::of(&uri, &["since"])?.moment("since", gateway.member.host().now())?.unwrap_or(Time::START);
    let own = |by_owner: &Vec<(Name, u64)>| {
        by_owner.iter().filter(|(owner, _)| grant.readable_owner(Some(owner)).is_ok()).map(|(_, count)| count).sum()
    };
    let sample = |Taken { time, seconds, events, alerts, behind }: &Taken| {
        let rate = |count: u64| (100.0 * count as f64 / seconds).round() / 100.0;
        Sample {
            time: time.to_string(),
            events_a_second: events.map(rate),
            alerts_a_second: alerts.as_ref().map(own).map(rate),
            behind_seconds: behind.map(|behind| behind.as_millis() as f64 / 1e3),
        }
    };
    Ok(Json(Rates { samples: gateway.samples.0.lock().iter().filter(|it| it.time >= since).map(sample).collect() }))
}
