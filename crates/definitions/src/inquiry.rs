//! Plans what a node is to compute for a `query` or a `why`, and says what the retained log lacks for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use epzilla_catalog::{Backfilled, Catalog, Derived, Gap, Input, Row, Write};
use epzilla_common::security::Grant;
use epzilla_model::{MINUTE, Name, SchemaKind, Signature, Time, Type};
use epzilla_protocol::definitions::{Apply, Effect, Kind, RulesFile};
use epzilla_protocol::inquiry::{Query, QueryTask, Rules, Task, Version, Why};
use epzilla_sql::Diagnostic;
use epzilla_sql::plan::{Reach, reaches};
use epzilla_sql::stored::encode_schema;

use crate::apply::{NOWHERE, check_reads, plan_and_remark};
use crate::history::{self, End};
use crate::past::Past;
use crate::{Facts, Plan, load, stored};

const USUAL_LIMIT: u64 = 1_000_000;
/// Each takes passes over the log.
const MOST_VERSIONS: usize = 8;

pub struct Planned {
    pub task: Task,
    /// These are as in `Opened`.
    pub triggers: Vec<Arc<Signature>>,
    pub types: Vec<Arc<[Type]>>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub is_short: bool,
}

pub enum Refused {
    Invalid(String),
    Denied(String),
}

impl From<String> for Refused {
    fn from(message: String) -> Self {
        Self::Invalid(message)
    }
}

/// Some triggers of a catalog.
pub struct Tried {
    catalog: Catalog,
    signatures: Vec<Arc<Signature>>,
    types: Vec<Arc<[Type]>>,
    reaches: Vec<Reach>,
}

impl Tried {
    pub fn new(catalog: &Catalog, names: &[Name]) -> Result<Self, String> {
        let program = load(catalog, names).whole()?;
        let all = program.definitions.iter().zip(reaches(&program.definitions, |_, _| false));
        let names = BTreeSet::from_iter(names);
        let (signatures, types, reaches) = all
            .filter(|(it, _)| names.contains(&it.signature.name))
            .map(|(it, reach)| (it.signature.clone(), it.types.clone(), reach))
            .collect();
        Ok(Self { catalog: catalog.clone(), signatures, types, reaches })
    }

    /// What the log lacks, and the time up to which its rows are final. Without state, nothing depends on earlier events.
    pub fn gap(&self, past: &Past, counts_stateless: bool) -> Option<(Gap, Time)> {
        let counts = |(it, _): &(&Arc<Signature>, &Reach)| {
            counts_stateless || self.catalog.get::<Derived>(&it.name).is_some_and(|row| row.keeps_state)
        };
        let counted = || self.signatures.iter().zip(&self.reaches).filter(counts).map(|(_, reach)| reach);
        let gap = counted().map(|reach| past.gap(&self.catalog, reach)).fold(None, Gap::widest)?;
        Some((gap, counted().map(|reach| past.watermark(&self.catalog, &reach.streams)).max()?))
    }

    /// For the rows from that time on.
    pub fn rules(&self, past: &Past, from: Time) -> Rules {
        let triggers = Vec::from_iter(self.signatures.iter().map(|it| it.name.clone()));
        let needs = Vec::from_iter(self.reaches.iter().map(|reach| (reach, from)));
        Rules { catalog: self.catalog.excerpt(&triggers), start: past.start(&self.catalog, &needs), triggers }
    }

    /// `scanned` is a table that its catalog has as a stream.
    fn check(&self, grant: &Grant, scanned: Option<&Input>) -> Result<(), Refused> {
        let (names, owner) = (self.signatures.iter().map(|it| &it.name), grant.limits.owner.as_deref());
        let mut catalog = self.catalog.clone();
        catalog.write(&Vec::from_iter(scanned.map(|table| Write::Put(table.clone().into_record()))));
        check_reads(&catalog, names.collect(), owner, grant).map_err(Refused::Denied)
    }
}

/// In words, for what `matters_at` some rows.
pub fn shortfall(Gap { since, until }: Gap) -> String {
    let lack = if since == Time::START { "its first events".into() } else { format!("the events up to {since}") };
    let rows = until.filter(|_| since != Time::START).map_or("any row".into(), |until| format!("rows up to {until}"));
    format!("the history is too short: the log no longer has {lack}, so {rows} may be missing or wrong")
}

pub fn query(catalog: &Catalog, query: &Query, facts: Facts, grant: &Grant) -> Result<Planned, Refused> {
    let owner = grant.limits.owner.clone().unwrap_or_default();
    let request = Apply {
        owner,
        files: [&query.files[..], &query.queries].concat(),
        allows_state_loss: true,
        ..Apply::default()
    };
    let facts = Facts { queries: Some(query.queries.len()), ..facts };
    let (plan, mut after, scanned) = plan_query(catalog, &request, &facts, &mut Vec::new())?;
    let is_new = |stream: &&Input| {
        !stream.is_table() && catalog.get::<Input>(&stream.name).is_none_or(|it| it.created != stream.created)
    };
    after.write(&plan.commit.writes);
    if let Some(Input { name, .. }) = after.all().find(is_new) {
        return Err(format!("the system has no events of `{name}` as the rules declare it").into());
    }
    let is_back_test = plan.queries.is_empty();
    if is_back_test && query.newest_first {
        return Err("only a SELECT can give its newest rows first".to_owned().into());
    }
    let triggers = plan.report.outcomes.iter().filter(|it| it.kind == Kind::Trigger).map(|it| it.name.clone());
    let names = if is_back_test { triggers.collect() } else { plan.queries };
    if names.is_empty() {
        return Err("there is no query and no trigger to run".to_owned().into());
    }
    let those_in = |catalog: &Catalog| {
        let is_there = |name: &&Name| catalog.get::<Derived>(*name).is_some_and(|row| row.is_trigger);
        Tried::new(catalog, &Vec::from_iter(names.iter().filter(is_there).cloned()))
    };
    let (tried, live) = (those_in(&after)?, is_back_test.then(|| those_in(catalog)).transpose()?);
    [Some(&tried), live.as_ref()].into_iter().flatten().try_for_each(|it| it.check(grant, scanned.as_ref()))?;

    let (past, mut since, mut notes, mut is_short) = (&facts.past, query.since, Vec::new(), false);
    let gaps = [Some(&tried), live.as_ref()].into_iter().flatten().filter_map(|it| it.gap(past, true));
    if let Some((gap, now)) = gaps.reduce(|(a, x), (b, y)| (Gap::widest(Some(a), Some(b)).unwrap_or(a), x.max(y))) {
        let has_state = [Some(&tried), live.as_ref()].into_iter().flatten().any(|it| it.gap(past, false).is_some());
        match (since, gap.until.filter(|until| *until < now.min(query.until.unwrap_or(Time::END)))) {
            (Some(since), _) if !gap.matters_at(since) => {}
            (None, _) if !has_state => {
                notes.push("the log no longer has the first events, so this covers only those that are retained".into())
            }
            (None, Some(until)) => {
                since = Some(until.plus(1));
                notes.push(format!(
                    "the retained log is enough only for rows after {until}, so earlier ones are left out"
                ));
            }
            _ => {
                notes.push(shortfall(gap));
                is_short = true;
            }
        }
    }
    let from = since.unwrap_or(Time::START);
    let task = QueryTask {
        tried: tried.rules(past, from),
        live: live.as_ref().map(|live| live.rules(past, from)),
        table_changes: plan.table_changes,
        scanned,
        since,
        until: query.until,
        closes: query.closes.unwrap_or(!is_back_test),
        limit: query.limit.unwrap_or(USUAL_LIMIT),
        newest_first: query.newest_first,
    };
    let (triggers, types) =
        [tried].into_iter().chain(live).flat_map(|it| it.signatures.into_iter().zip(it.types)).unzip();
    Ok(Planned { task: Task::Query(task.into()), triggers, types, warnings: plan.report.warnings, notes, is_short })
}

/// What the compiler says of a text that is being written, and whether that ends with a bare query.
///
/// A remark about anything but the text, such as a live trigger that would no longer compile, is in another file than 0.
pub fn check(catalog: &Catalog, text: String, facts: Facts, grant: &Grant) -> (Vec<Diagnostic>, bool) {
    let (owner, files) =
        (grant.limits.owner.clone().unwrap_or_default(), vec![RulesFile { name: String::new(), text }]);
    let (request, mut remarks) = (Apply { owner, files, allows_state_loss: true, ..Apply::default() }, Vec::new());
    let planned = plan_query(catalog, &request, &Facts { queries: Some(1), ..facts }, &mut remarks);
    let Ok((plan, mut after, scanned)) = planned else { return (remarks, false) };
    after.write(&plan.commit.writes);
    after.write(&Vec::from_iter(scanned.map(|table| Write::Put(table.into_record()))));
    let queries = plan.report.outcomes.iter().filter(|it| matches!(it.kind, Kind::View | Kind::Trigger));
    let written = queries.filter(|it| it.effect != Effect::Dropped && it.because_of.is_none()).map(|it| &it.name);
    match check_reads(&after, written.collect(), grant.limits.owner.as_deref(), grant) {
        Ok(()) => (remarks, !plan.queries.is_empty()),
        Err(why) => (vec![Diagnostic::error(NOWHERE, why)], false),
    }
}

/// A bare query that reads only tables is planned with one of them as a stream of its rows, which is then given.
fn plan_query(
    catalog: &Catalog,
    request: &Apply,
    facts: &Facts,
    remarks: &mut Vec<Diagnostic>,
) -> Result<(Plan, Catalog, Option<Input>), String> {
    let mistakes = match plan_and_remark(catalog, request, facts, remarks) {
        Ok(plan) => return Ok((plan, catalog.clone(), None)),
        Err(mistakes) => mistakes,
    };
    let [file] = &request.files[..] else { return Err(mistakes) };
    let text = file.text.to_lowercase();
    let mentioned = catalog
        .all::<Input>()
        .filter(|it| it.is_table())
        .filter_map(|it| Some((text.find(it.name.folded().as_str())?, it)));
    let mut as_stream = |table: &Input| {
        let kind = SchemaKind::stream(None, 0);
        let mut schema = Arc::unwrap_or_clone(stored::schema(table).ok()?);
        schema.kind = kind.clone();
        let mut catalog = catalog.clone();
        catalog.write(&[Write::Put(
            Input { kind, schema: Some(encode_schema(&schema).into()), ..table.clone() }.into_record(),
        )]);
        let mut warnings = Vec::new();
        let plan = plan_and_remark(&catalog, request, facts, &mut warnings)
            .ok()
            .filter(|plan| plan.report.outcomes.len() == 1 && !plan.queries.is_empty())?;
        *remarks = warnings;
        Some((plan, catalog, Some(table.clone())))
    };
    let mut mentioned = Vec::from_iter(mentioned);
    mentioned.sort_by_key(|(at, _)| *at);
    mentioned.into_iter().find_map(|(_, table)| as_stream(table)).ok_or(mistakes)
}

/// What the rows of a trigger with state wait for.
fn waiting(catalog: &Catalog, past: &Past, reach: &Reach) -> Option<String> {
    let watermark = |stream: &&Name| past.watermark(catalog, &[(*stream).clone()].into());
    let stream = reach.streams.iter().min_by_key(watermark).filter(|_| reach.certain != Some(0))?;
    let place = match watermark(&stream) {
        Time::START => "has not moved yet".into(),
        time => format!("is at {time}"),
    };
    let cause = match catalog.get::<Input>(stream)?.kind {
        SchemaKind::Stream { idle_timeout: Some(SchemaKind::NEVER), .. } => "Only a later event moves it",
        _ => "A later event or a silence moves it, and `status` says when",
    };
    Some(format!("later rows wait for the watermark of {stream}, which {place}. {cause}"))
}

pub fn why(catalog: &Catalog, why: &Why, past: &Past, grant: &Grant) -> Result<Planned, Refused> {
    let name = &why.trigger;
    let mut all = Vec::from_iter(history::versions(catalog, name));
    if all.is_empty() {
        let triggers = catalog.all::<Derived>().filter(|row| row.is_trigger && grant.check_owner(&row.owner).is_ok());
        let near = epzilla_sql::did_you_mean(name.as_str(), triggers.map(|row| row.name.as_str()));
        let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
        return Err(format!("the system has no trigger {name}, and none in its history{hint}").into());
    }
    // The one that was live then comes first.
    let was_live =
        |end: End| why.edition.map(|edition| edition < end.edition).or(why.at.map(|at| at < end.until)) == Some(true);
    let likely = all.iter().rposition(|version| version.end.is_some_and(was_live)).unwrap_or(0);
    all[..=likely].rotate_right(1);
    all.truncate(if why.id.is_some() && why.edition.is_none() { MOST_VERSIONS } else { 1 });
    let mut versions = Vec::new();
    for history::Version { catalog: mut then, end } in all {
        then.write(&Vec::from_iter(catalog.all::<Backfilled>().map(|row| Write::Put(row.clone().into_record()))));
        let tried = Tried::new(&then, std::slice::from_ref(name))?;
        tried.check(grant, None)?;
        let around = why.within.or(tried.reaches[0].nominal).unwrap_or(0).max(MINUTE);
        let from = why.at.map_or(Time::START, |at| at.plus(-around));
        let mut remarks = Vec::from_iter(end.map(|End { edition, time, .. }| {
            format!("this is about the version of {name} that was live until edition {edition}, at {time}")
        }));
        let gap = tried.gap(past, true).filter(|(gap, now)| gap.matters_at(why.at.unwrap_or(*now)));
        if why.id.is_none() && catalog.all::<Backfilled>().any(|row| tried.reaches[0].streams.contains(&row.stream)) {
            remarks.push("backfilled events are shown as if they had come on time, but gave no alerts".into());
        }
        remarks.extend(waiting(catalog, past, &tried.reaches[0]).filter(|_| end.is_none() && why.id.is_none()));
        versions.push(Version {
            rules: tried.rules(past, from),
            remarks,
            shortfall: gap.map(|(gap, _)| shortfall(gap)),
        });
    }
    let task = Task::Why { versions, question: why.clone() };
    Ok(Planned {
        task,
        triggers: Vec::new(),
        types: Vec::new(),
        warnings: Vec::new(),
        notes: Vec::new(),
        is_short: false,
    })
}
