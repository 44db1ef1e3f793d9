//! One alert, and what has become of it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use axum::{Extension, Json};
use epzilla_alerts::{Item, Renderer, Selector};
use epzilla_catalog::{self as catalog, Catalog, Refused, Resent, Sink, Table, Withheld};
use epzilla_common::Cursor;
use epzilla_common::security::{Access, Grant};
use epzilla_model::{Digest, Name, words};
use epzilla_protocol::alerts::{Criteria, FindAlerts, FoundAlerts, ReadAlerts, Start};
use epzilla_protocol::catalog::Latest;
use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::unreadable;
use crate::events::path_part;
use crate::problem::Problem;
use crate::query::Query;
use crate::{Gateway, Shared};

const REMEMBERED_ALERTS: NonZeroUsize = NonZeroUsize::new(1_024).unwrap();

#[derive(Serialize, ToSchema)]
pub struct AlertReport {
    /// As `epzilla tail` prints it.
    #[schema(value_type = Object)]
    alert: Box<RawValue>,
    owner: String,
    /// Whether a late event has disproved it.
    withdrawn: bool,
    /// One for each sink that takes it, but for other owners' sinks if the token has an owner.
    deliveries: Vec<Delivery>,
}

#[derive(Serialize, ToSchema)]
struct Delivery {
    sink: String,
    state: DeliveryState,
    /// The receiver's, while it is `refused`, for a token that also has `apply`.
    explanation: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum DeliveryState {
    Waiting,
    Delivered,
    Silenced,
    /// It is set aside.
    Refused,
    /// After it was set aside.
    Discarded,
    /// It would have changed nothing about its incident at a pager.
    Needless,
    /// It is from before the sink's present labels, or older than what the sink remembers.
    Unknown,
}

/// One alert, whether it has been withdrawn, and its delivery to each sink.
#[utoipa::path(
    get,
    path = "/v1/alerts/{id}",
    operation_id = "read_alert",
    params(
        ("id" = String, Path, description = "Its id, or the first digits. Of several alerts, it gives the newest"),
        ("cursor" = Option<String>, Query, description = "Its cursor, which spares a search"),
    ),
    responses((status = 200, body = AlertReport), (status = "default", body = Problem)),
)]
pub async fn read(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    id: Result<Path<String>, PathRejection>,
    uri: Uri,
) -> Result<Json<AlertReport>, Problem> {
    let prefix = words::id_prefix(&path_part(id)?).map_err(Problem::bad)?;
    let with_id = |id: String| ReadAlerts {
        owner: grant.limits.owner.as_deref().map(Name::new),
        criteria: Criteria { id: Some(id), ..Criteria::default() },
        ..ReadAlerts::default()
    };
    let found = gateway.newest(with_id(prefix.clone()), Query::of(&uri, &["cursor"])?.get("cursor")?).await?;
    let (cursor, id, item) = found.ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, format!("no alert that is still kept has an id that starts with {prefix}"))
    })?;
    let withdrawal = ReadAlerts { from: Start::After(cursor), rejects: true, ..with_id(id.to_string()) };
    let tables = Latest { tables: vec![Table::Sink, Table::Delivery, Table::Refused, Table::Resent] };
    let (withdrawn, catalog) = (gateway.is_withdrawn(id, withdrawal).await?, gateway.ask_as_member(&tables).await?);
    let (sinks, may_explain) = (catalog.all::<Sink>(), grant.check(Access::Apply).is_ok());
    let selectors = sinks.filter(|sink| grant.check_owner(&sink.owner).is_ok()).map(epzilla_definitions::selector);
    let deliveries = selectors.filter(|selector| selector.admits(&item)).map(|selector| {
        let delivery = delivery(&catalog, &selector, id, cursor.count);
        Delivery { explanation: delivery.explanation.filter(|_| may_explain), ..delivery }
    });
    let alert = Renderer::default().text(&item, Some(&cursor)).map_err(unreadable)?;
    Ok(Json(AlertReport {
        alert: RawValue::from_string(alert).map_err(unreadable)?,
        owner: item.header.owner.to_string(),
        withdrawn,
        deliveries: deliveries.collect(),
    }))
}

fn delivery(catalog: &Catalog, selector: &Selector, id: Digest, count: u64) -> Delivery {
    let sink = &selector.sink;
    let refused = catalog.get::<Refused>(Refused::key(sink, &id.to_string()));
    let resent = catalog.get::<Resent>(sink);
    let settled = catalog.get::<catalog::Delivery>(sink).filter(|row| row.has_settled(count));
    let known = settled.and_then(|row| row.exceptions.as_ref());
    let known = known.filter(|it| it.selector == Digest::of(selector) && count > it.known_after);
    let state = match known.map(|exceptions| exceptions.of(count)) {
        _ if refused.is_some() => DeliveryState::Refused,
        _ if resent.is_some_and(|row| row.counts.contains(&count)) => DeliveryState::Delivered,
        None if settled.is_none() => DeliveryState::Waiting,
        None => DeliveryState::Unknown,
        Some(None) => DeliveryState::Delivered,
        Some(Some(Withheld::Silenced)) => DeliveryState::Silenced,
        Some(Some(Withheld::Refused)) if resent.is_some_and(Resent::is_partial) => DeliveryState::Unknown,
        Some(Some(Withheld::Refused)) => DeliveryState::Discarded,
        Some(Some(Withheld::Needless)) => DeliveryState::Needless,
    };
    Delivery { sink: sink.to_string(), state, explanation: refused.map(|row| row.explanation.clone()) }
}

impl Gateway {
    /// The last alert that the filter admits, at or before `last`.
    async fn newest(
        &self,
        filter: ReadAlerts,
        last: Option<Cursor>,
    ) -> Result<Option<(Cursor, Digest, Item)>, Problem> {
        let before = last.map(|cursor| Cursor { count: cursor.count.saturating_add(1), ..cursor });
        let mut request = FindAlerts { before, filter, limit: 1 };
        loop {
            let FoundAlerts { mut items, next, is_more } = self.ask_accumulators(&request).await?;
            if let Some((count, item)) = items.pop() {
                return Ok(item.as_alert().map(|alert| alert.id).map(|id| (Cursor { count, ..next }, id, item)));
            } else if !is_more {
                return Ok(None);
            }
            request.before = Some(next);
        }
    }

    /// `filter` finds the withdrawal. A page asks every few seconds, so each look goes on where the last one ended.
    async fn is_withdrawn(&self, id: Digest, mut filter: ReadAlerts) -> Result<bool, Problem> {
        loop {
            match self.withdrawals.0.lock().get(&id) {
                Some(Withdrawal::Found) => return Ok(true),
                Some(Withdrawal::NoneBefore(cursor)) => filter.from = Start::After(*cursor),
                None => {}
            }
            let counted = self.count(filter.clone(), 0).await?;
            let is_found = counted.tally.total() > 0;
            let known = if is_found { Withdrawal::Found } else { Withdrawal::NoneBefore(counted.next) };
            self.withdrawals.0.lock().put(id, known);
            if is_found || !counted.is_more {
                return Ok(is_found);
            }
        }
    }
}

/// What is known of the alerts that were last asked about.
pub struct Withdrawals(Mutex<LruCache<Digest, Withdrawal>>);

enum Withdrawal {
    Found,
    NoneBefore(Cursor),
}

impl Default for Withdrawals {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED_ALERTS)))
    }
}
