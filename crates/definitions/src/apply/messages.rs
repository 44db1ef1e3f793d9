//! The mistakes that only a running system knows, and how all mistakes and warnings reach the one who applies.

use epzilla_catalog::Derived;
use epzilla_model::Name;
use epzilla_protocol::definitions::{Apply, Effect, RulesFile};
use epzilla_sql::live::{Ident, Wish, tidy};
use epzilla_sql::{Diagnostic, Source, Span};

use super::overlay::Overlay;
use crate::live::Live;

/// The place of a message about something that is in no file.
pub const NOWHERE: Span = Span { file: u32::MAX, start: 0, end: 0 };

/// They travel in one answer.
const MOST_MISTAKES: usize = 1000;
const MOST_WARNINGS: usize = 50;
const MOST_READERS_NAMED: usize = 8;

pub fn foreign(span: Span, live: Live, effect: Effect, request: &Apply) -> Diagnostic {
    let (kind, name, owner, asker) = (live.kind(), live.name(), live.owner(), &request.owner);
    let (verb, otherwise) = match effect {
        Effect::Dropped => ("drop", "remove the DROP"),
        _ => ("change", "repeat it as it is, or choose another name"),
    };
    Diagnostic::error(span, format!("the {kind} `{name}` belongs to `{owner}`, so `{asker}` cannot {verb} it"))
        .help(format!("apply this as the owner `{owner}`, or {otherwise}"))
}

pub fn nothing_to_keep(request: &Apply) -> Diagnostic {
    let message = format!("the files hold no definition, so --prune would drop all that `{}` owns", request.owner);
    Diagnostic::error(NOWHERE, message).help("check the paths; to remove everything, write DROP statements")
}

/// `wish` is the `DROP`. Without one, it is pruned.
pub fn still_read(wish: Option<&Wish>, live: Live, readers: &[&Derived], request: &Apply) -> Diagnostic {
    let is_foreign = |reader: &Derived| reader.owner != request.owner;
    let shown = |reader: &&Derived| match is_foreign(reader) {
        true => format!("`{}` of `{}`", reader.name, reader.owner),
        false => format!("`{}`", reader.name),
    };
    let mut names = readers.iter().take(MOST_READERS_NAMED).map(shown).collect::<Vec<_>>().join(", ");
    if readers.len() > MOST_READERS_NAMED {
        names += &format!(" and {} more", readers.len() - MOST_READERS_NAMED);
    }
    let cure = match readers.iter().any(|reader| is_foreign(reader)) {
        true => "have the owners of its readers drop or change them first",
        false => "drop or change its readers too",
    };
    let (kind, name) = (live.kind(), live.name());
    match wish {
        Some(wish) => {
            Diagnostic::error(wish.name.span, format!("`{name}` cannot be dropped: it is read by {names}")).help(cure)
        }
        None => Diagnostic::error(NOWHERE, format!("--prune would drop the {kind} `{name}`, which is read by {names}"))
            .help(format!("keep it in the files, or {cure}")),
    }
}

pub fn reads_dropped(name: &Ident, reader: &Name, wish: Option<&Wish>) -> Diagnostic {
    let (cause, help) = match wish {
        Some(_) => ("these files drop", "remove the DROP, or read something else"),
        None => ("--prune would drop", "add its definition to the files, or apply without --prune"),
    };
    Diagnostic::error(name.span, format!("`{reader}` reads `{name}`, which {cause}")).help(help)
}

/// One who `is_confined` to the request's owner is not shown the queries of other owners' triggers.
pub fn mistakes(
    mut diagnostics: Vec<Diagnostic>,
    request: &Apply,
    is_confined: bool,
    overlay: &Overlay,
    remarks: &mut Vec<Diagnostic>,
) -> String {
    diagnostics.retain(Diagnostic::is_error);
    tidy(&mut diagnostics);
    cut(&mut diagnostics, MOST_MISTAKES, "errors");
    for mistake in &mut diagnostics {
        if let Some(live) = overlay.opened(mistake) {
            let (kind, name, owner) = (live.kind(), live.name(), live.owner());
            let news = format!("the live {kind} `{name}` of `{owner}` would no longer compile");
            if is_confined && owner != request.owner && live.derived().is_some_and(|row| row.is_trigger) {
                *mistake = Diagnostic::error(NOWHERE, news).help("have its owner change it first");
            } else {
                mistake.message = format!("{news}: {}", mistake.message);
            }
        }
    }
    diagnostics.dedup();
    remarks.clone_from(&diagnostics);
    let sources = gather(&mut diagnostics, &request.files, overlay);
    epzilla_sql::render(&diagnostics, &sources, false)
}

/// `first`, and then those of `others` that are about the files.
pub fn warnings(
    mut first: Vec<Diagnostic>,
    mut others: Vec<Diagnostic>,
    files: &[RulesFile],
    overlay: &Overlay,
    remarks: &mut Vec<Diagnostic>,
) -> Vec<String> {
    others.retain(|warning| overlay.opened(warning).is_none());
    tidy(&mut others);
    first.append(&mut others);
    cut(&mut first, MOST_WARNINGS, "warnings");
    remarks.clone_from(&first);
    let sources = gather(&mut first, files, overlay);
    first.into_iter().map(|warning| epzilla_sql::render(&[warning], &sources, false)).collect()
}

fn cut(diagnostics: &mut Vec<Diagnostic>, most: usize, plural: &str) {
    let (count, Some(next)) = (diagnostics.len(), diagnostics.get(most)) else { return };
    let message = format!("only the first {most} of {count} {plural} are shown");
    let rest = Diagnostic { severity: next.severity, ..Diagnostic::error(NOWHERE, message) };
    diagnostics.splice(most.., [rest]);
}

/// Copies the texts that the diagnostics are about, and points their spans at the copies.
fn gather(diagnostics: &mut [Diagnostic], files: &[RulesFile], overlay: &Overlay) -> Vec<Source> {
    let (mut sources, mut places) = (Vec::new(), foldhash::HashMap::default());
    for diagnostic in diagnostics {
        diagnostic.span.file = *places.entry(diagnostic.span.file).or_insert_with(|| {
            let file = files.get(diagnostic.span.file as usize);
            let source = file.map(|file| Source { name: file.name.clone(), text: file.text.clone() });
            let source = source.or_else(|| overlay.opened(diagnostic).map(|live| live.source(live.text())));
            source.map_or(NOWHERE.file, |source| {
                sources.push(source);
                sources.len() as u32 - 1
            })
        });
    }
    sources
}
