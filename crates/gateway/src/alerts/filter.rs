//! Which alerts or rejects a request asks for.

use std::collections::BTreeSet;

use axum::http::{StatusCode, Uri};
use epzilla_client::{Client, Subscribe, Subscription, internal};
use epzilla_common::security::Grant;
use epzilla_model::{Name, Time, words};
use epzilla_protocol::alerts::{Criteria, ReadAlerts, Start};

use super::feed::Line;
use crate::problem::Problem;
use crate::query::Query;

const PARAMETERS: [&str; 8] = ["trigger", "owner", "rejects", "since", "until", "label", "id", "text"];

pub struct Filter {
    pub rejects: bool,
    /// All, if there are none.
    names: BTreeSet<Name>,
    owner: Option<Name>,
    criteria: Criteria,
}

impl Filter {
    /// Confined to what the token may see. It also gives the parameters, among which the route knows `others`.
    pub fn of(uri: &Uri, others: &[&str], grant: &Grant, now: Time) -> Result<(Self, Query), Problem> {
        let query = Query::of(uri, &[others, &PARAMETERS].concat())?;
        let owner = grant.readable_owner(query.all("owner").last().map(Name::new).as_ref());
        let owner = owner.map_err(|why| Problem::new(StatusCode::FORBIDDEN, why))?;
        let labels = query.each("label", words::label)?;
        let criteria = Criteria {
            since: query.moment("since", now)?,
            until: query.moment("until", now)?,
            labels: labels.into_iter().map(|(name, value)| (Name::new(&name), value)).collect(),
            id: query.each("id", words::id_prefix)?.pop(),
            words: query.all("text").flat_map(Criteria::words_of).collect(),
        };
        let rejects = query.flag("rejects")?;
        criteria.check(rejects).map_err(Problem::bad)?;
        Ok((Self { rejects, names: query.all("trigger").map(Name::new).collect(), owner, criteria }, query))
    }

    pub async fn open(&self, client: &Client, from: Subscribe) -> Result<Subscription<()>, epzilla_client::Error> {
        internal::subscribe(client, self.narrow(from), self.rejects).await
    }

    pub fn narrow(&self, from: Subscribe) -> Subscribe {
        let subscribe = self.names.iter().map(Name::as_str).fold(from, Subscribe::trigger);
        let subscribe = self.owner.iter().map(Name::as_str).fold(subscribe, Subscribe::owner);
        internal::with_criteria(subscribe, self.criteria.clone())
    }

    pub fn into_request(self, from: Start) -> ReadAlerts {
        let Self { rejects, names, owner, criteria } = self;
        ReadAlerts { from, rejects, names: names.into_iter().collect(), owner, criteria, ..ReadAlerts::default() }
    }

    pub fn admits(&self, Line { item, .. }: &Line) -> bool {
        (self.names.is_empty() || self.names.contains(&item.name))
            && self.owner.as_ref().is_none_or(|owner| *owner == item.header.owner)
            && self.criteria.admit(item)
    }
}
