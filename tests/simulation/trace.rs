//! What a run has said and done: a fingerprint of all of it, and who has claimed to lead.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Once;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

pub const CHANGES: [&str; 15] = [
    "moved s",
    "split slots",
    "split `",
    "cut stage",
    "cut the keys",
    "merged s",
    "woke ",
    "gives back",
    "is taken out",
    "started a background run",
    "waits until the node has",
    "save their state",
    "rejoins its shard",
    "is stopped at position",
    "late events are worked off",
];

thread_local!(static TRACE: RefCell<Trace> = RefCell::default());

#[derive(Default)]
pub struct Trace {
    fingerprint: DefaultHasher,
    /// By group and epoch, as the log words them.
    pub leaders: BTreeMap<String, Vec<String>>,
    /// How often each of `CHANGES` has been announced.
    pub changes: [usize; CHANGES.len()],
}

impl Trace {
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint.finish()
    }
}

/// That of this thread's run so far. The next one starts afresh.
pub fn take() -> Trace {
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(subscribe);
    TRACE.take()
}

pub fn changes() -> usize {
    TRACE.with_borrow(|trace| trace.changes.iter().sum())
}

pub fn has_cut() -> bool {
    TRACE.with_borrow(|trace| {
        CHANGES.iter().zip(trace.changes).any(|(words, count)| words.starts_with("cut") && count > 0)
    })
}

pub fn note(what: impl Hash) {
    TRACE.with_borrow_mut(|trace| (turmoil::sim_elapsed(), what).hash(&mut trace.fingerprint));
}

fn subscribe() {
    let printer = std::env::var("EPZILLA_LOG").ok().map(|wanted| {
        let clock: fn(&mut Writer) -> fmt::Result =
            |out| write!(out, "{:7.3}", turmoil::sim_elapsed().unwrap_or_default().as_secs_f64());
        let targets: Targets =
            format!("openraft=off,tarpc=off,turmoil=off,turmoil::sim=info,{wanted}").parse().unwrap();
        tracing_subscriber::fmt::layer().with_timer(clock).with_target(false).with_test_writer().with_filter(targets)
    });
    let is_ours = filter_fn(|it| it.is_event() && *it.level() <= Level::INFO && it.target().starts_with("epzilla"));
    match printer {
        Some(printer) => tracing_subscriber::registry().with(printer).with(Listener.with_filter(is_ours)).init(),
        // A filter on the whole spares turmoil a span for each host in each step.
        None => tracing_subscriber::registry().with(is_ours).with(Listener).init(),
    }
}

struct Listener;

impl<S: Subscriber> tracing_subscriber::Layer<S> for Listener {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| _ = write!(line, "{value:?}"));
        note(&line);
        if let Some(kind) = CHANGES.iter().position(|words| line.contains(words)) {
            TRACE.with_borrow_mut(|trace| trace.changes[kind] += 1);
        }
        if let Some((leader, office)) = line.split_once("` leads ") {
            TRACE.with_borrow_mut(|trace| trace.leaders.entry(office.into()).or_default().push(leader.into()));
        }
    }
}
