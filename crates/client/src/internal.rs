//! What epzilla's own commands and tests need beyond the SDK. It has no stable API.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use epzilla_alerts::Item;
use epzilla_common::host::Host;
use epzilla_common::rpc::Request;
use epzilla_config::Settings;
use epzilla_model::{Explanation, Time};
use epzilla_protocol::alerts::Criteria;
use epzilla_protocol::inquiry::{FoundRow, Opened, Question};
use epzilla_protocol::{decide, definitions};

use crate::error::Result;
pub use crate::producer::window::Window;
use crate::route::Limits;
use crate::{
    Applied, Apply, Client, Cursor, Decision, Options, Producer, Revision, Row, Rows, Search, Subscribe, Subscription,
    Why, time,
};

pub async fn connect(host: Host, settings: Settings, options: Options) -> Result<Client> {
    Client::find(host, settings, None, options).await
}

pub fn with_patience(client: &Client, patience: Duration) -> Client {
    Client { patience, ..client.clone() }
}

/// Any call to any dispatcher, such as `Describe`, `Advance`, `GetPosition` or `GetStatus`. It must be safe to repeat.
pub async fn ask<R: Request>(client: &Client, request: &R) -> Result<R::Reply> {
    client.ask(request, Limits::ORDINARY).await
}

/// As `ask`, for a call that may take so long.
pub async fn ask_within<R: Request>(client: &Client, request: &R, limit: Duration) -> Result<R::Reply> {
    client.ask(request, Limits { answer: limit, ..Limits::ORDINARY }).await
}

/// The call that `Client::apply` makes, and how long one attempt may take. `id` is random, and the same in every retry.
pub fn apply_request(apply: Apply, id: u128, tokens_owner: Option<String>) -> (definitions::Apply, Duration) {
    let request = apply.request(id, tokens_owner);
    let limit = Limits::for_apply(&request).answer;
    (request, limit)
}

pub fn applied(reply: definitions::Applied) -> Applied {
    Applied::of(reply)
}

/// For how long the system has been pushing back, and what it said last.
pub fn pushback(client: &Client) -> Option<(Duration, String)> {
    client.directory.pushback()
}

/// As `Subscription::next`, but all of one answer at once, not rendered. It is empty after a long poll without news.
pub async fn next_page<T>(subscription: &mut Subscription<T>) -> Result<Option<Vec<(Cursor, Item)>>> {
    subscription.next_page().await
}

/// To alerts or to rejects, for a reader of whole pages.
pub async fn subscribe(client: &Client, subscribe: Subscribe, rejects: bool) -> Result<Subscription<()>> {
    Subscription::to_pages(client, subscribe, rejects).await
}

/// What has been read already, such as the first page. It does not wait.
pub fn take_page<T>(subscription: &mut Subscription<T>) -> Vec<(Cursor, Item)> {
    subscription.take_page()
}

pub fn with_criteria(mut subscribe: Subscribe, criteria: Criteria) -> Subscribe {
    subscribe.criteria = criteria;
    subscribe
}

/// Of alerts or of rejects, for a reader of whole pages.
pub async fn search(client: &Client, subscribe: Subscribe, rejects: bool) -> Result<Search> {
    Search::open(client, subscribe, rejects).await
}

/// With the cursor from which a later search goes on, unless the page is the last.
pub async fn older_page(search: &mut Search) -> Result<(Vec<(Cursor, Item)>, Option<Cursor>)> {
    Ok((search.next_page().await?.unwrap_or_default(), search.cursor()))
}

pub fn decision(reply: decide::Decided) -> Result<Decision> {
    Decision::of(reply)
}

pub fn revision(reply: definitions::Revision) -> Revision {
    Revision::of(reply)
}

pub fn to_std(time: Time) -> SystemTime {
    time::to_std(time).unwrap_or(UNIX_EPOCH)
}

pub fn from_std(time: SystemTime) -> Time {
    time::clamped(time)
}

/// `owner` is the one whose alerts the asker may see, if the client may see more.
pub async fn why_question(client: &Client, why: Why, owner: Option<&str>) -> Result<Question> {
    why.question(client, owner).await
}

/// Of an inquiry that has been opened with other rights than the client's.
pub fn rows(client: &Client, id: u128, opened: Opened) -> Rows {
    Rows::of(client, id, opened)
}

pub async fn explanation(rows: Rows) -> Result<Explanation> {
    rows.explanation().await
}

pub fn opened(rows: &Rows) -> &Opened {
    &rows.opened
}

/// As `Rows::next`, but all of one answer at once, not rendered. It is empty after a long poll without news.
pub async fn found_page(rows: &mut Rows) -> Result<Option<Vec<FoundRow>>> {
    rows.next_page().await
}

pub fn row(rows: &mut Rows, found: &FoundRow) -> Result<Row> {
    rows.row(found)
}

/// With its typed values.
pub fn item(row: &Row) -> &Item {
    &row.item
}

/// As `Producer::send` or `delete`, for one JSON object that is followed by its line end, and has no other.
pub async fn send_line(producer: &mut Producer, target: &str, line: &[u8], deletes: bool) -> Result<u64> {
    producer.send_line(target, line, deletes).await
}

/// The number of the last event that it has taken.
pub fn taken(producer: &Producer) -> u64 {
    producer.taken()
}
