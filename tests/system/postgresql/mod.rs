//! Scalar expressions beside a real PostgreSQL. Each line of `expressions.sql` must give the same text in both, or fail
//! in both. A line that ends in `-- differs` is one of the differences that the docs list, and must differ.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use epzilla_sql::plan::Step;
use epzilla_sql::{Source, compile};

const EXPRESSIONS: &str = include_str!("expressions.sql");
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;
const FAILS: &str = "fails";

/// From where Debian keeps it, or else from the `PATH`.
fn program(name: &str, folder: &Path) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = versions.map(|version| version.path().join("bin").join(name)).find(|path| path.exists());
    let mut command = Command::new(path.unwrap_or_else(|| PathBuf::from(name)));
    if [0, NOBODY].contains(&folder.metadata().unwrap().uid()) {
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).env("PGDATA", "data").env("TZ", "UTC");
    command
}

/// In single-user mode it opens no socket, and ends with its input.
fn theirs(expressions: &[&str]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let made = program("initdb", folder.path()).args(["--no-sync", "--locale=C.UTF-8"]).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    let queries = expressions
        .iter()
        .enumerate()
        .map(|(number, it)| format!("SELECT '<{number}>' || coalesce(({it})::text, 'NULL') || '<end>';\n"));
    let script = folder.path().join("script.sql");
    std::fs::write(&script, format!("CREATE EXTENSION fuzzystrmatch;\n{}", String::from_iter(queries))).unwrap();
    let answered =
        program("postgres", folder.path()).args(["--single", "postgres"]).stdin(File::open(script).unwrap()).output();
    let answers = String::from_utf8(answered.unwrap().stdout).unwrap();
    let answer = |number| Some(answers.split_once(&format!("<{number}>"))?.1.split_once("<end>")?.0);
    (0..expressions.len()).map(|number| answer(number).unwrap_or(FAILS).into()).collect()
}

fn ours(expression: &str) -> String {
    let text =
        format!("CREATE STREAM s (n INT); CREATE VIEW v AS SELECT coalesce(({expression})::text, 'NULL') FROM s");
    let Ok(program) = compile(&[Source { name: "rules".into(), text }]) else { return FAILS.into() };
    let Step::Select { columns, .. } = &program.definitions[0].plan.step else { panic!("{expression}") };
    columns[0].eval(epzilla_expr::Row::one(&[])).map_or(FAILS.into(), |value| value.to_string())
}

#[test]
#[ignore = "needs postgresql"]
fn scalar_expressions_give_what_postgresql_gives() {
    let lines = Vec::from_iter(EXPRESSIONS.lines().filter(|line| !line.is_empty() && !line.starts_with("--")));
    let expressions = Vec::from_iter(lines.iter().map(|line| line.trim_end_matches("-- differs")));
    let theirs = theirs(&expressions);
    assert!(theirs.iter().filter(|answer| *answer == FAILS).count() * 10 < lines.len(), "{theirs:?}");
    let surprises = lines.iter().zip(expressions.into_iter().map(ours)).zip(theirs);
    let surprises = surprises.filter(|((line, ours), theirs)| (ours == theirs) == line.ends_with("-- differs"));
    let surprises =
        Vec::from_iter(surprises.map(|((line, ours), theirs)| format!("{line}: [{ours}], and there [{theirs}]")));
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}
