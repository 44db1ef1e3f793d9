use std::fs::{self, OpenOptions};
use std::io::Write;

use flate2::write::GzEncoder;

use super::*;
use crate::feed::tests::{TIMED, UNTIMED, schema};

/// A folder, and what a system has stored from it.
struct Site {
    folder: tempfile::TempDir,
    schema: Arc<Schema>,
    trails: BTreeMap<Digest, Trail>,
    sent: Vec<String>,
    notes: Vec<String>,
    host: &'static str,
}

impl Site {
    fn new(declaration: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            folder,
            schema: schema(declaration),
            trails: BTreeMap::new(),
            sent: Vec::new(),
            notes: Vec::new(),
            host: "a",
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn append(&self, name: &str, text: &str) {
        OpenOptions::new().create(true).append(true).open(self.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        _ = fs::rename(self.path(from), self.path(to));
    }

    fn pack(&self, name: &str) {
        let (Ok(bytes), Ok(metadata)) = (fs::read(self.path(name)), self.path(name).metadata()) else { return };
        let mut packed =
            GzEncoder::new(File::create(self.path(&format!("{name}.gz"))).unwrap(), flate2::Compression::fast());
        packed.write_all(&bytes).unwrap();
        packed.finish().unwrap().set_modified(metadata.modified().unwrap()).unwrap();
        fs::remove_file(self.path(name)).unwrap();
    }

    /// It never waits for more.
    fn follower(&self, pattern: &str) -> Follower {
        let monitor = Monitor::default();
        monitor.cancel();
        Follower::new(&self.schema, &[self.path(pattern)], self.host, self.trails.clone(), &monitor).unwrap()
    }

    /// Stores so many portions at most.
    fn store(&mut self, follower: &mut Follower, most: usize) {
        for portion in std::iter::from_fn(|| follower.next_portion().unwrap()).take(most) {
            let Portion { events, malformed, trails, notes, .. } = portion;
            self.notes.extend(notes);
            self.sent.extend((0..events.batch.len()).map(|row| events.records.text(row).into_owned()));
            self.sent.extend(malformed.into_iter().map(|bad| format!("!{}", bad.record)));
            for (id, trail) in trails {
                match trail {
                    Some(trail) => self.trails.insert(id, trail),
                    None => self.trails.remove(&id),
                };
            }
        }
    }

    /// What a follower gives, with blanks between.
    fn take(&mut self, follower: &mut Follower) -> String {
        self.store(follower, usize::MAX);
        std::mem::take(&mut self.sent).join(" ")
    }

    fn restart(&mut self, pattern: &str) -> String {
        self.take(&mut self.follower(pattern))
    }
}

#[test]
fn a_file_may_grow_rotate_and_be_truncated() {
    let mut site = Site::new(UNTIMED);
    site.append("log", "n,v\n1,a\n2,");
    let mut follower = site.follower("log");
    assert_eq!(site.take(&mut follower), "1,a");
    site.append("log", "b\n");
    assert_eq!(site.take(&mut follower), "2,b");

    site.rename("log", "log.1");
    site.append("log.1", "3,c");
    site.append("log", "v,n\nd,4\n");
    assert_eq!(site.take(&mut follower), "3,c d,4");

    fs::write(site.path("log"), "n,v\n5,longer than before\n").unwrap();
    assert_eq!(site.take(&mut follower), "5,longer than before");
    site.append("log", "x,f\n7,half writ");
    assert_eq!(site.take(&mut follower), "x,f !x,f");
    site.append("log", "ten\n");
    assert_eq!(site.restart("log"), "7,half written");
    assert_eq!(site.restart("log"), "");
}

#[test]
fn equal_content_is_another_files_unless_that_has_only_been_rewritten() {
    let mut site = Site::new(UNTIMED);
    site.append("a.log.1", "n,v\n0,old\n");
    File::open(site.path("a.log.1")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    ["a.log", "a2.log"].iter().for_each(|name| site.append(name, "n,v\n1,a\n"));
    assert_eq!(site.restart("*.log"), "1,a 1,a");
    site.rename("a.log", "a.log.0");
    site.append("a.log", "n,v\n1,a\n");
    assert_eq!(site.restart("a.log"), "1,a");

    site.append("draft", "n,v\n1,a\n2,b\n");
    site.rename("draft", "a2.log");
    assert_eq!(site.restart("*.log"), "2,b");
    site.host = "the same container, started again";
    site.append("a2.log", "3,c\n");
    assert_eq!(site.restart("*.log"), "3,c");
}

#[test]
fn a_number_before_the_extension_is_a_rotation_once_the_file_itself_has_got_one() {
    let mut site = Site::new(UNTIMED);
    site.append("app.log", "n,v\n1,a\n");
    assert_eq!(site.restart("app.log"), "1,a");
    let write = |site: &Site, name: &str, row: &str, seconds| {
        site.append(name, &format!("n,v\n{row}\n"));
        File::open(site.path(name)).unwrap().set_modified(SystemTime::now() + Duration::from_secs(seconds)).unwrap();
    };
    write(&site, "app.1.log", "3,c", 10);
    write(&site, "app-1.log", "9,another writer's", 10);
    assert_eq!(site.restart("app.log"), "");

    site.append("app.log", "2,b\n");
    site.rename("app.log", "app.2.log");
    write(&site, "app.log", "4,d", 20);
    assert_eq!(site.restart("app.log"), "2,b 3,c 4,d");
    assert_eq!(site.restart("app.log"), "");
}

#[test]
fn rotations_are_known_by_their_usual_names_also_of_a_file_that_is_new() {
    let mut site = Site::new(UNTIMED);
    site.append("app.log", "n,v\n1,a\n");
    assert_eq!(site.restart("*.log"), "1,a");
    fs::copy(site.path("app.log"), site.path("app.1.log")).unwrap();
    fs::write(site.path("app.log"), "n,v\n2,b\n").unwrap();
    assert_eq!(site.restart("*.log"), "2,b");

    let soon = SystemTime::now() + Duration::from_secs(1);
    for (name, row) in
        [("app-2026-03-01.0.log", "3,c"), ("app.2.log", "2,b\n4,d"), ("new.log.1", "5,e"), ("new.log", "6,f")]
    {
        site.append(name, &format!("n,v\n{row}\n"));
        File::open(site.path(name)).unwrap().set_modified(soon).unwrap();
    }
    assert_eq!(site.restart("app.log"), "3,c");
    assert_eq!(site.restart("*.log"), "2,b 4,d 6,f 5,e");
}

#[test]
fn a_file_that_has_gone_unfinished_is_named_once() {
    let mut site = Site::new(UNTIMED);
    site.append("log", "n,v\n1,a\n");
    site.restart("log");
    site.rename("log", "elsewhere");
    site.append("log", "n,v\n2,b\n");
    assert_eq!([site.restart("log"), site.restart("log")], ["2,b", ""]);
    assert!(matches!(&site.notes[..], [note] if note.contains("anything after its line 2")), "{:?}", site.notes);
}

#[test]
fn files_are_merged_by_time_and_one_that_cannot_be_read_stops_no_other() {
    let mut site = Site::new(TIMED);
    site.append("a.csv", "ts,v\n1700000001,a\n1700000004,a\n");
    site.append("b.csv", "ts,v\n1700000002,b\n1700000003,b\n1700000005,b\n");
    site.append("c.csv", "PK\x03\x04 and so on");
    assert_eq!(site.restart("*.csv").replace("170000000", ""), "1,a 2,b 3,b 4,a 5,b");
    assert!(site.follower("c.csv").next_portion().is_err());
}

#[test]
fn more_files_than_can_be_open_are_all_followed() {
    let (mut site, count) = (Site::new(UNTIMED), 2 * MOST_OPEN + 7);
    let mut follower = site.follower("*.log");
    for round in ["n,v\n1,a\n", "2,b\n"] {
        (0..count).for_each(|file| site.append(&format!("{file}.log"), round));
        assert_eq!(site.take(&mut follower).split(' ').count(), count);
    }
}

#[test]
fn no_stop_and_no_way_of_rotating_repeats_or_skips_a_record() {
    for seed in 0..200 {
        let (mut site, mut random, mut written) = (Site::new(UNTIMED), fastrand::Rng::with_seed(seed), Vec::new());
        let (pattern, copies, packs) = (["app.log", "app.log*"][random.usize(..2)], random.bool(), random.bool());
        site.append("app.log", "");
        let mut follower = site.follower(pattern);
        site.store(&mut follower, usize::MAX);
        // A file's times are coarser than the clock.
        let since = site.trails.values().next().unwrap().since;
        while Stamp::of(&site.path("app.log").metadata().unwrap()).modified <= since {
            fs::write(site.path("app.log"), "").unwrap();
        }
        for _ in 0..30 {
            match random.usize(..6) {
                0 => {
                    for (nth, end) in (1..30).rev().flat_map(|nth| [(nth, ""), (nth, ".gz")]) {
                        site.rename(&format!("app.log.{nth}{end}"), &format!("app.log.{}{end}", nth + 1));
                    }
                    if copies {
                        fs::copy(site.path("app.log"), site.path("app.log.1")).unwrap();
                        site.store(&mut follower, random.usize(..2));
                    } else {
                        site.rename("app.log", "app.log.1");
                    }
                    fs::write(site.path("app.log"), "").unwrap();
                    if packs {
                        site.pack(["app.log.1", "app.log.2"][random.usize(..2)]);
                    }
                }
                1 => follower = site.follower(pattern).paced(random.bool().then_some(1_000.0)),
                2 => site.store(&mut follower, random.usize(..4)),
                _ => {
                    let records =
                        Vec::from_iter((written.len()..).take(random.usize(1..8)).map(|n| format!("{{\"n\":{n}}}")));
                    site.append("app.log", &(records.join("\n") + "\n"));
                    written.extend(records);
                }
            }
        }
        // The first may end what it began before the last write.
        (0..2).for_each(|_| site.store(&mut follower, usize::MAX));
        site.sent.sort_by_key(|record| (record.len(), record.clone()));
        assert_eq!(site.sent, written, "seed {seed}");
        assert!(!site.notes.concat().contains("warning"), "seed {seed}: {:?}", site.notes);
    }
}
