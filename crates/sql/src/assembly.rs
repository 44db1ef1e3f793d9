//! Gathers planned definitions, each after those that it reads, and refuses a stack of them that is too deep or wide.

use epzilla_model::Digest;
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::Definition;
use crate::diagnostic::{Diagnostic, Span};
use crate::plan::{Plan, Step};
use crate::planner::{Export, Planned};

/// The most steps that a row may pass from a stream to an alert, through all views. Each takes room on the stack.
pub const MAX_PLAN_DEPTH: usize = 500;
/// The most rows that unions and hopping windows may make of one event.
pub const MAX_FAN_OUT: u64 = 1_000_000;

#[derive(Default)]
pub struct Assembly {
    pub definitions: Vec<Definition>,
    /// By version.
    extents: HashMap<Digest, Extent>,
}

#[derive(Clone, Copy)]
struct Extent {
    depth: usize,
    fan_out: u64,
}

impl Assembly {
    pub fn reserve(&mut self, count: usize) {
        self.definitions.reserve(count);
        self.extents.reserve(count);
    }

    /// Returns its index too. `reads` are indexes, and `span` is blamed if it is too large.
    pub fn add(
        &mut self,
        Planned { export, plan }: Planned,
        mut reads: Vec<usize>,
        is_trigger: bool,
        span: Span,
    ) -> Result<(Export, usize), Diagnostic> {
        let (extent, signature) = (self.extent(&plan), export.signature.clone());
        if extent.depth > MAX_PLAN_DEPTH || extent.fan_out > MAX_FAN_OUT {
            let (message, help) = if extent.depth > MAX_PLAN_DEPTH {
                (
                    format!("a row would pass more than {MAX_PLAN_DEPTH} steps on its way here"),
                    "stack fewer views on each other",
                )
            } else {
                (
                    format!("one event could become more than {MAX_FAN_OUT} rows here"),
                    "stack fewer unions and hopping windows",
                )
            };
            return Err(Diagnostic::error(span, message).help(help));
        }
        self.extents.insert(signature.version, extent);
        reads.sort_unstable();
        reads.dedup();
        let read = || reads.iter().map(|&read| &self.definitions[read]);
        let mut keeps_state = read().any(|definition| definition.keeps_state);
        plan.visit(&mut |plan| keeps_state |= matches!(plan.step, Step::Stateful(_)));
        let stratum = 1 + read().map(|definition| definition.stratum).max().unwrap_or(0);
        let (types, reads) = (export.types.clone(), reads.into());
        self.definitions.push(Definition { signature, types, is_trigger, plan, keeps_state, reads, stratum });
        Ok((export, self.definitions.len() - 1))
    }

    fn extent(&self, plan: &Plan) -> Extent {
        let inputs: SmallVec<[_; 2]> = match &plan.step {
            Step::Read(definition) => smallvec![self.extents[&definition.version]],
            _ => plan.inputs.iter().map(|input| self.extent(input)).collect(),
        };
        let rows = inputs.iter().fold(0, |sum: u64, input| sum.saturating_add(input.fan_out)).max(1);
        let fan_out = match plan.step {
            Step::Hop { slide, size, .. } => rows.saturating_mul((size / slide) as u64),
            Step::Stateful(_) if rows <= MAX_FAN_OUT => 1,
            _ => rows,
        };
        Extent { depth: 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0), fan_out }
    }
}
