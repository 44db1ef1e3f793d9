//! `epzilla check`: compiles the rules and runs nothing.

use std::mem::ManuallyDrop;

use super::Verdict;
use crate::console::{self, counted};
use crate::error::Result;
use crate::rules::Rules;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    rules: Rules,
}

impl Check {
    pub fn execute(self) -> Result<Verdict> {
        // The process ends next, and frees it faster.
        let program = ManuallyDrop::new(self.rules.compile()?.program);
        let tables = program.schemas.iter().filter(|schema| schema.is_table()).count();
        let triggers = program.triggers().count();
        let functions = program.definitions.iter().filter(|definition| definition.is_function()).count();
        let counts = [
            (program.schemas.len() - tables, "stream"),
            (tables, "table"),
            (functions, "function"),
            (program.definitions.len() - functions - triggers, "view"),
            (triggers, "trigger"),
            (program.warnings.len(), "warning"),
        ];
        let shown = counts.into_iter().filter(|&(count, noun)| count > 0 || noun == "trigger");
        let shown: Vec<_> = shown.map(|(count, noun)| counted(count as u64, noun)).collect();
        console::note(format_args!("ok: {}", shown.join(", ")));
        Ok(Verdict::Passed)
    }
}
