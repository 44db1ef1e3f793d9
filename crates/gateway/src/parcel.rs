//! Decodes a request's records and stores them. They are one batch, and so are stored whole or not at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use epzilla_catalog::Input;
use epzilla_common::ProducerId;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_model::{Digest, Reason, Schema};
use epzilla_protocol::ingest::{Malformed, Part, Payload, Rejected, Submit, Submitted};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::records::{self, Count, Records, SOURCE};
use crate::{Gateway, Shared};

const MOST_LISTED: usize = 1_000;

/// The idle ones, each with its next number. They keep requests without a key from crowding out those with one.
#[derive(Default)]
pub struct Producers(Mutex<Vec<(ProducerId, u64)>>);

#[derive(Serialize, ToSchema)]
pub struct Receipt {
    /// How many events are stored and were not rejected.
    accepted: u64,
    /// Those of them that came behind the watermark, and are evaluated all the same.
    late: u64,
    rejected: u64,
    /// The first 1,000.
    rejects: Vec<Reject>,
    /// About columns that triggers read and that have stopped arriving, and triggers that a backfill cannot serve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Reject {
    /// `malformed`, `late` or `future`.
    reason: String,
    message: String,
    /// In a JSON array, the record's number.
    line: u64,
    #[schema(value_type = Value)]
    record: Box<RawValue>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Add,
    Replace,
    Delete,
}

/// A request's events, decoded.
pub struct Parcel {
    pub submit: Submit,
    pub has_key: bool,
    count: Count,
}

/// What has become of them.
pub struct Stored {
    pub receipt: Receipt,
    /// The lines that gave no event, each with the reason.
    pub dropped: BTreeMap<u64, String>,
}

impl Receipt {
    /// For a request with so many records.
    pub fn new(records: u64, Part { accepted, late, rejects }: Part, warnings: Vec<String>) -> Self {
        let reject = |Rejected { line, reason, message, record }| Reject {
            reason: reason.to_string(),
            message,
            line,
            record: RawValue::from_string(record).unwrap_or_default(),
        };
        let rejects = rejects.into_iter().take(MOST_LISTED).map(reject).collect();
        Self { accepted, late, rejected: records.saturating_sub(accepted), rejects, warnings }
    }

    /// Its line and its message.
    pub fn first_malformed(&self) -> Option<(u64, &str)> {
        let reason = Reason::Malformed.to_string();
        self.rejects.iter().find(|reject| reject.reason == reason).map(|reject| (reject.line, &*reject.message))
    }
}

impl Parcel {
    pub async fn open(
        gateway: &Shared,
        grant: &Grant,
        input: Input,
        records: Records,
        purpose: Purpose,
    ) -> Result<Self, Problem> {
        let (shared, holder, target) = (gateway.clone(), grant.holder.clone(), input.name.clone());
        let replace = purpose == Purpose::Replace;
        let work = move || {
            let id = records.key.as_ref().map(|key| {
                let id = Digest::of(&(key, holder, input.name.folded(), input.created, replace, &records.bytes));
                if purpose == Purpose::Delete { id.nth(1) } else { id }
            });
            let mut schema = shared.schema(&input)?;
            if purpose == Purpose::Delete {
                schema = schema.of_keys().map_err(Problem::bad)?.into();
            }
            records::decode(schema.clone(), records).map(|contents| (contents.into_payload(&input, &schema), id))
        };
        let ((payload, count), id) = gateway.member.host().work(work).await?;
        if let Payload::Decoded { malformed, .. } = &payload
            && let Some(Malformed { line, message, .. }) = malformed.first().filter(|_| replace)
        {
            return Err(Problem::bad(format!("the table is left as it is, because of line {line}: {message}")));
        }
        let producer = ProducerId(id.map_or(0, |Digest([high, low])| u128::from(high) << 64 | u128::from(low)));
        let submit = Submit { producer, replace, ..Submit::new(target, SOURCE, payload) };
        Ok(Self {
            submit: if purpose == Purpose::Delete { submit.deleting() } else { submit },
            has_key: id.is_some(),
            count,
        })
    }

    pub async fn store(self, gateway: &Gateway, grant: &Arc<Grant>) -> Result<Stored, Problem> {
        let Self { submit, has_key, count } = self;
        let submitted =
            if has_key { gateway.ask(grant, &submit).await } else { submit_in_turn(gateway, grant, submit).await };
        match submitted? {
            Submitted::Refused(why) => Err(Problem::bad(why)),
            Submitted::Taken { accepted, late, rejects, warnings, .. } => {
                let (accepted, mut dropped) = (count.without_repaired(accepted, &rejects), count.unread);
                let untimely = rejects.iter().filter(|reject| reject.reason == Reason::Late);
                dropped.extend(untimely.map(|reject| (reject.line, reject.message.clone())));
                Ok(Stored { receipt: Receipt::new(count.records, Part { accepted, late, rejects }, warnings), dropped })
            }
        }
    }
}

/// A producer whose batch is in doubt is not used again.
pub async fn submit_in_turn(gateway: &Gateway, grant: &Arc<Grant>, mut submit: Submit) -> Answer<Submitted> {
    loop {
        let idle = gateway.producers.0.lock().pop();
        (submit.producer, submit.sequence) = idle.unwrap_or_else(|| (ProducerId(gateway.member.host().random_id()), 0));
        match gateway.ask(grant, &submit).await {
            Err(refusal) if idle.is_some() && matches!(refusal.cause, Cause::Gone | Cause::Conflict) => {
                gateway.producers.0.lock().clear()
            }
            answer => {
                return answer.inspect(|_| gateway.producers.0.lock().push((submit.producer, submit.sequence + 1)));
            }
        }
    }
}

impl Gateway {
    pub fn schema(&self, input: &Input) -> Result<Arc<Schema>, Problem> {
        self.schemas.of(input).map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))
    }
}
