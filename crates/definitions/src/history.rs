//! The definitions as they were: lists the applies, rolls them back, and finds a trigger's earlier versions.
//!
//! Each apply's row has what it changed as that was *before*. So the way back starts from the live catalog.

use std::collections::BTreeMap;

use epzilla_catalog::{Catalog, Derived, Filled, Input, Prior, Revised, Row, Sink, Table, Write};
use epzilla_model::{DAY, Micros, Name, Time};
use epzilla_protocol::definitions::{Changed, Effect, GetHistory, Revision, Rollback};
use epzilla_sql::live::Kind;
use similar::TextDiff;

use crate::apply::reported;
use crate::live::Live;

/// Of one apply in a list.
const MOST_CHANGES: usize = 200;
/// Of a longer text, a diff would take too long.
const MOST_COMPARED_LINES: usize = 5_000;

/// One definition at one time.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    kind: Kind,
    name: &'a Name,
    owner: &'a str,
    /// Changes when it is replaced.
    created: (u64, u64),
    pub text: &'a str,
    pub filling: &'a str,
    pub paused_until: Option<Time>,
}

impl<'a> Snapshot<'a> {
    pub fn of_prior(prior: &'a Prior) -> Option<Self> {
        let row = prior.row.as_ref()?;
        let live = Input::of(row).map(Live::Input).or_else(|| Derived::of(row).map(Live::Derived));
        live.map(|live| Self::of_live(live, prior.filling.as_deref())).or_else(|| Sink::of(row).map(Self::of_sink))
    }

    fn now(catalog: &'a Catalog, Prior { name, is_sink, .. }: &Prior) -> Option<Self> {
        if *is_sink {
            return catalog.get(name).map(Self::of_sink);
        }
        Live::find(catalog, name).map(|live| Self::of_live(live, catalog.get::<Filled>(name).map(|row| &*row.text)))
    }

    fn of_live(live: Live<'a>, filling: Option<&'a str>) -> Self {
        let (created, paused_until) = match live {
            Live::Input(row) => ((row.created, 0), None),
            Live::Derived(row) => ((0, row.generation), row.paused_until),
        };
        let filling = filling.unwrap_or_default();
        Self {
            kind: live.kind(),
            name: live.name(),
            owner: live.owner(),
            created,
            text: live.text(),
            filling,
            paused_until,
        }
    }

    fn of_sink(Sink { name, owner, text, created, .. }: &'a Sink) -> Self {
        Self { kind: Kind::Sink, name, owner, created: (*created, 0), text, filling: "", paused_until: None }
    }

    pub fn sql(self) -> String {
        format!("{};\n{}", self.text, self.filling)
    }
}

struct Step<'a> {
    revised: &'a Revised,
    prior: &'a Prior,
    before: Option<Snapshot<'a>>,
    after: Option<Snapshot<'a>>,
}

impl Step<'_> {
    fn is_of(&self, owner: &str) -> bool {
        [self.before, self.after].iter().flatten().all(|it| it.owner == owner)
    }

    fn changes_sql(&self) -> bool {
        self.before.map(|it| (it.text, it.filling)) != self.after.map(|it| (it.text, it.filling))
    }

    fn changed(&self) -> Option<Changed> {
        let (Snapshot { kind, name, .. }, [before, after]) = (self.after.or(self.before)?, [self.before, self.after]);
        let effect = match before.zip(after) {
            Some((old, new)) if old.created == new.created => Effect::Updated,
            Some(_) => Effect::Replaced,
            None if after.is_some() => Effect::Created,
            None => Effect::Dropped,
        };
        let [was_paused, is_paused] =
            [before, after].map(|it| it?.paused_until.filter(|until| *until > self.revised.time));
        let pauses = Some(is_paused.is_some()).filter(|_| was_paused != is_paused && after.is_some());
        let [before, after] = [before, after].map(|it| it.map(Snapshot::sql));
        let diff = diff(before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default());
        Some(Changed { kind: reported(kind), name: name.clone(), effect, pauses, before, after, diff })
    }
}

fn diff(before: &str, after: &str) -> String {
    if before.lines().count() + after.lines().count() > MOST_COMPARED_LINES {
        return "the texts are too long to compare\n".into();
    }
    TextDiff::from_lines(before, after).unified_diff().to_string()
}

/// Every recorded change, the newest first.
fn steps(catalog: &Catalog) -> impl Iterator<Item = Step<'_>> {
    let (all, mut later) = (Vec::from_iter(catalog.all::<Revised>()), BTreeMap::new());
    all.into_iter().rev().flat_map(|revised| revised.priors.iter().map(move |prior| (revised, prior))).map(
        move |(revised, prior)| {
            let before = Snapshot::of_prior(prior);
            let after =
                later.insert((&prior.name, prior.is_sink), before).unwrap_or_else(|| Snapshot::now(catalog, prior));
            Step { revised, prior, before, after }
        },
    )
}

/// With an owner, only that one's definitions are shown.
pub fn list(catalog: &Catalog, GetHistory { name, owner, before, limit }: &GetHistory) -> Vec<Revision> {
    let is_wanted = |step: &Step| {
        before.is_none_or(|before| step.revised.edition < before)
            && name.as_ref().is_none_or(|name| *name == step.prior.name)
            && owner.as_ref().is_none_or(|owner| step.is_of(owner))
    };
    let mut all = Vec::<Revision>::new();
    for step in steps(catalog).filter(is_wanted) {
        let Revised { edition, time, token, owner, .. } = step.revised;
        if all.last().is_none_or(|last| last.edition != *edition) {
            if all.len() == *limit {
                break;
            }
            all.push(Revision {
                edition: *edition,
                time: *time,
                token: token.clone(),
                owner: owner.clone(),
                changes: Vec::new(),
                unlisted: 0,
            });
        }
        let last = all.len() - 1;
        if all[last].changes.len() < MOST_CHANGES {
            all[last].changes.extend(step.changed());
        } else {
            all[last].unlisted += 1;
        }
    }
    all
}

/// The statements that make the definitions what they were. Pauses stay as they are.
pub fn rollback(catalog: &Catalog, owner: &str, Rollback { names, to }: &Rollback) -> Result<String, String> {
    let is_named = |step: &Step| match names.is_empty() {
        true => step.revised.owner == owner,
        false => names.contains(&step.prior.name) && step.is_of(owner),
    };
    let changes = Vec::from_iter(steps(catalog).filter(|step| is_named(step) && step.changes_sql()));
    if let Some(name) = names.iter().find(|name| changes.iter().all(|step| step.prior.name != **name)) {
        return Err(format!("the history has no change of `{name}` by `{owner}`"));
    }
    let latest = changes.first().ok_or_else(|| format!("the history has no change by `{owner}`"))?.revised.edition;
    let is_last = |step: &Step| match names.is_empty() {
        true => step.revised.edition > latest,
        false => changes.iter().all(|it| it.prior.name != step.prior.name || it.revised.edition < step.revised.edition),
    };
    // It would undo an older change than its caller thinks.
    if let Some(Step { revised, prior, .. }) = steps(catalog).find(|it| to.is_none() && is_named(it) && is_last(it)) {
        return Err(format!(
            "edition {} has paused or resumed `{}`, or changed what it reads, and not its SQL; undo that, or name an edition with --to",
            revised.edition, prior.name
        ));
    }
    let first = catalog.all::<Revised>().find(|row| row.owner == owner).map_or(0, |row| row.previous);
    match *to {
        Some(to) if to < first => return Err(format!("the history goes back only to edition {first}")),
        Some(to) if to >= latest => return Err(format!("there is no change after edition {to}")),
        _ => {}
    }
    let mut earlier = BTreeMap::new();
    for step in &changes {
        let key = (step.prior.is_sink, &step.prior.name);
        let is_undone = match *to {
            Some(to) => step.revised.edition > to,
            None if names.is_empty() => step.revised.edition == latest,
            None => !earlier.contains_key(&key),
        };
        earlier.extend(is_undone.then_some((key, step)));
    }
    let statement = |step: &Step| match (step.before, Snapshot::now(catalog, step.prior)) {
        (Some(before), _) => before.sql(),
        (None, Some(now)) => format!("DROP {} \"{}\";\n", now.kind, now.name.as_str().replace('"', "\"\"")),
        (None, None) => String::new(),
    };
    Ok(earlier.into_values().map(statement).collect())
}

/// A trigger as it was or is.
pub struct Version {
    /// It has the trigger, and all that it reads.
    pub catalog: Catalog,
    /// `None` for the live one.
    pub end: Option<End>,
}

/// The apply that has replaced or dropped a version.
#[derive(Clone, Copy)]
pub struct End {
    pub edition: u64,
    pub time: Time,
    /// About the event time before which the rows were that version's.
    pub until: Time,
}

/// The newest first.
pub fn versions<'a>(catalog: &'a Catalog, name: &'a Name) -> impl Iterator<Item = Version> {
    let version = move |catalog: &Catalog, end| {
        let is_trigger = catalog.get::<Derived>(name).is_some_and(|row| row.is_trigger && row.plan.is_some());
        is_trigger.then(|| Version { catalog: catalog.excerpt([name]), end })
    };
    let (all, mut then) = (Vec::from_iter(catalog.all::<Revised>()), catalog.only(&[Table::Input, Table::Derived]));
    let earlier = all.into_iter().rev().filter_map(move |revised| {
        let priors = || revised.priors.iter().filter(|prior| !prior.is_sink);
        let gone = priors()
            .flat_map(|prior| [Table::Input, Table::Derived].map(|table| Write::Delete(table, (&prior.name).into())));
        then.write(&Vec::from_iter(gone.chain(priors().filter_map(|prior| prior.row.clone().map(Write::Put)))));
        let until = priors().find(|prior| prior.name == *name)?.until?;
        version(&then, Some(End { edition: revised.edition, time: revised.time, until }))
    });
    version(catalog, None).into_iter().chain(earlier)
}

/// The longest bounded one of the live definitions, and of those that a rollback within a day would bring back.
pub fn longest_reach(catalog: &Catalog, now: Time) -> Micros {
    let live = catalog.all::<Derived>().filter_map(|row| row.birth.as_ref()?.reach);
    let recent = catalog.all::<Revised>().filter(|row| row.time.plus(DAY) > now).map(|row| row.reach);
    live.chain(recent).max().unwrap_or(0)
}
