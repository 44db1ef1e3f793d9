//! What `epzilla explain` shows: the sets and strata, and each definition's steps, keys, index use, sharing and state.

mod steps;

use std::collections::HashMap;
use std::fmt;

use epzilla_model::{Digest, Name, Stage};
use epzilla_sql::plan::Plan;
use epzilla_sql::{Definition, Program, Set};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Explanation {
    sets: Vec<SetView>,
}

#[derive(Debug, Serialize)]
struct SetView {
    /// From 1.
    set: usize,
    splits_by_key: bool,
    /// One more than its cuts.
    stages: u8,
    /// By stratum.
    definitions: Vec<DefinitionView>,
}

#[derive(Debug, Serialize)]
struct DefinitionView {
    name: Name,
    kind: &'static str,
    stratum: usize,
    columns: Vec<Name>,
    keeps_state: bool,
    plan: StepView,
}

#[derive(Debug, Default, Serialize)]
struct StepView {
    step: &'static str,
    detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    key: Vec<Name>,
    /// What the predicate index, or a table's index, tests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    indexed: Vec<String>,
    /// What bounds the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<String>,
    /// The watermark that the step waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    waits_for: Option<String>,
    /// Of an operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<u8>,
    /// Whether its rows come from an earlier stage.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cut: bool,
    /// Whether its rows can be summed up apart.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    two_steps: bool,
    /// How many definitions have this very step, and so run it once.
    shared_by: usize,
    inputs: Vec<StepView>,
}

/// For each step's identity, how many definitions have it.
struct Sharing<'a>(HashMap<Digest, usize>, &'a Program);

pub fn explain(program: &Program) -> Explanation {
    let mut sharing = Sharing(HashMap::new(), program);
    for definition in &program.definitions {
        let mut ids = std::collections::BTreeSet::new();
        definition.plan.visit(&mut |plan| _ = ids.insert(plan.id));
        ids.into_iter().for_each(|id| *sharing.0.entry(id).or_default() += 1);
    }
    let has_rows = |set: &&Set| set.members.iter().any(|&member| !program.definitions[member].is_function());
    let sets = program.sets.iter().filter(has_rows).zip(1..).map(|(set, number)| {
        let mut definitions: Vec<_> =
            set.members.iter().map(|&member| sharing.definition(&program.definitions[member])).collect();
        definitions.sort_by_key(|definition| definition.stratum);
        SetView { set: number, splits_by_key: set.last_stage < Stage::LAST, stages: set.last_stage.0, definitions }
    });
    Explanation { sets: sets.collect() }
}

impl Sharing<'_> {
    fn definition(&self, definition: &Definition) -> DefinitionView {
        DefinitionView {
            name: definition.signature.name.clone(),
            kind: if definition.is_trigger { "trigger" } else { "view" },
            stratum: definition.stratum,
            columns: definition.signature.columns.to_vec(),
            keeps_state: definition.keeps_state,
            plan: self.step(&definition.plan),
        }
    }

    fn step(&self, plan: &Plan) -> StepView {
        let inputs = plan.inputs.iter().map(|input| self.step(input)).collect();
        let staging = self.1.stages.of(plan);
        let (cut, two_steps) = (staging.is_some_and(|it| it.is_fed), self.1.takes_two_steps(plan));
        let stage = staging.map(|it| it.stage.0);
        StepView { shared_by: self.0[&plan.id], stage, cut, two_steps, inputs, ..steps::describe(plan) }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for set in &self.sets {
            let placement = match (set.definitions.iter().any(|definition| definition.keeps_state), set.stages) {
                (false, _) => "keeps no state, and splits by event".into(),
                (true, 1) => "splits by key".into(),
                (true, stages) if set.splits_by_key => format!("splits by key, in {stages} stages"),
                (true, stages) => {
                    format!("has {stages} stages, and the last runs whole, because its key changes again")
                }
            };
            writeln!(f, "{}set {}: {placement}", if set.set > 1 { "\n" } else { "" }, set.set)?;
            for DefinitionView { name, kind, stratum, columns, plan, .. } in &set.definitions {
                writeln!(f, "  stratum {stratum}: {kind} {name} ({})", steps::list(columns))?;
                plan.write(f, 4)?;
            }
        }
        Ok(())
    }
}

impl StepView {
    fn write(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        writeln!(f, "{:indent$}{}", "", format!("{} {}", self.step, self.detail).trim_end())?;
        let notes = [
            ("key", Some(steps::list(&self.key))),
            ("cut", self.stage.filter(|_| self.cut).map(|stage| format!("the key changes, and stage {stage} begins"))),
            ("two steps", self.two_steps.then(|| "its rows can be summed up apart".into())),
            ("indexed", Some(self.indexed.join(", "))),
            ("state", self.state.clone()),
            ("waits for", self.waits_for.clone()),
            (
                "shared",
                (self.shared_by > 1 && !self.inputs.is_empty()).then(|| format!("by {} definitions", self.shared_by)),
            ),
        ];
        for (label, note) in notes {
            if let Some(note) = note.filter(|note| !note.is_empty()) {
                writeln!(f, "{:indent$}  - {label}: {note}", "")?;
            }
        }
        self.inputs.iter().try_for_each(|input| input.write(f, indent + 2))
    }
}
