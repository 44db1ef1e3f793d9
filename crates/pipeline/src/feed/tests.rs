use std::fs;

use super::*;

pub const TIMED: &str = "CREATE STREAM s (ts TIMESTAMP, v VARCHAR, WATERMARK FOR ts AS ts)";
pub const UNTIMED: &str = "CREATE STREAM s (n BIGINT, v VARCHAR)";

pub fn schema(text: &str) -> Arc<Schema> {
    let source = epzilla_sql::Source { name: "rules".into(), text: text.into() };
    epzilla_sql::compile(&[source]).ok().unwrap().schemas[0].clone()
}

fn open(declaration: &str, files: &[String]) -> Feed {
    let folder = tempfile::tempdir().unwrap();
    let (schema, mut inputs) = (schema(declaration), Inputs::default());
    for (nth, text) in files.iter().enumerate() {
        let path = folder.path().join(format!("{nth}.csv"));
        fs::write(&path, text).unwrap();
        inputs.add_file(&schema, &path).unwrap();
    }
    Feed::open(&schema, inputs).unwrap()
}

/// The text of the next `count` events, or of all that are left.
fn take(feed: &mut Feed, count: usize) -> Vec<String> {
    let mut texts = Vec::new();
    while texts.len() < count
        && let Next::Block(events, _) = feed.next_block().unwrap()
    {
        texts.extend((0..events.batch.len()).map(|row| events.records.text(row).into_owned()));
    }
    texts
}

#[test]
fn files_with_time_are_merged_with_ties_in_their_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut files, mut all) = (Vec::new(), Vec::new());
    for (file, rows) in [30_000, 0, 20_000, 3].into_iter().enumerate() {
        let (mut text, mut time) = ("ts,v\n".to_owned(), 1_700_000_000_u64);
        for row in 0..rows {
            time += random.u64(0..3);
            let line = format!("{time},f{file}r{row}");
            text += &format!("{line}\n");
            all.push((time, line));
        }
        files.push(text);
    }
    all.sort_by_key(|(time, _)| *time);
    assert!(take(&mut open(TIMED, &files), usize::MAX).iter().eq(all.iter().map(|(_, line)| line)));
}

#[test]
fn files_without_time_follow_each_other_also_at_a_rate() {
    let files = ["n,v\n3,a\n1,b\n".into(), "n,v\n2,c\n".into()];
    assert_eq!(take(&mut open(UNTIMED, &files), usize::MAX), ["3,a", "1,b", "2,c"]);
    assert_eq!(take(&mut open(UNTIMED, &files).paced(300.0), usize::MAX), ["3,a", "1,b", "2,c"]);
}
