//! Scenarios as plain data, so that the project's tests can play them on a running system too.

use std::path::Path;
use std::sync::Arc;

use epzilla_formats::write::{AlertWriter, JsonLines};
use epzilla_model::{Batch, Name, Time};
use epzilla_sql::Source;

use super::page::Page;
use super::timeline::Timeline;
use super::trial::Trial;
use super::{MARKDOWN, play, script};
use crate::rules;

pub struct Case {
    pub title: String,
    pub rules: Vec<Source>,
    pub acts: Vec<Act>,
    /// As `run` prints them.
    pub alerts: Vec<String>,
}

pub enum Act {
    Send { name: Name, batch: Arc<Batch> },
    Change { sql: String },
    Advance { stream: Name, watermark: Time },
}

/// The tests at `path` whose rules compile, without those with late events, which a running system takes otherwise.
/// A live stream has no end, so theirs is the latest time there is.
pub fn cases(path: &Path) -> Result<Vec<Case>, String> {
    let mut cases = Vec::new();
    for file in rules::files(&[path.into()], &["scenario", MARKDOWN]).map_err(|error| error.to_string())? {
        let source = rules::read(&file).map_err(|error| error.to_string())?;
        let page = Page::new(&source);
        let broken = |_| format!("{} has a mistake", file.display());
        for script in script::parse(&page, rules::has_extension(&file, MARKDOWN)).map_err(broken)? {
            let Some((program, rules)) = Trial::new(&page).compile(&page, &script.steps) else { continue };
            let Timeline { inputs, acts, .. } =
                Timeline::ending_at(Time::LATEST, &page, &program, &script.steps).map_err(broken)?;
            let (mut writer, mut text) = (JsonLines::default(), Vec::new());
            let results = play::play(&Arc::new(program), &inputs, &[]).map_err(|error| error.to_string())?;
            if results.iter().flat_map(|results| &results.rejects).any(|reject| reject.late.is_some()) {
                continue;
            }
            results.iter().flat_map(|results| &results.alerts).for_each(|alert| writer.write(alert, &mut text));
            let alerts = String::from_utf8_lossy(&text).lines().map(Into::into).collect();
            cases.push(Case { title: format!("{} {}", page.place(script.at), script.name), rules, acts, alerts });
        }
    }
    Ok(cases)
}
