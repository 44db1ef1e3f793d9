//! The real disk and the one in memory keep the same promises.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use epzilla_store::{Disk, MemoryDisk, memory_disk, os_disk, read_file, read_only_os_disk, write_file};

fn on_both(test: impl Fn(&dyn Disk)) {
    let folder = tempfile::tempdir().unwrap();
    test(&*os_disk(&folder.path().join("not/yet/there")));
    test(&*memory_disk());
}

#[test]
fn files_are_listed_replaced_renamed_and_removed() {
    on_both(|disk| {
        assert!(disk.list("").unwrap().is_empty());
        for (path, text) in [("b/2", "old"), ("b/2", "new"), ("b/1/x", ""), ("a", "")] {
            write_file(disk, path, text.as_bytes()).unwrap();
        }
        disk.rename("b", "c").unwrap();
        assert_eq!([disk.list("").unwrap(), disk.list("c").unwrap()], [["a", "c"], ["1", "2"]]);
        assert_eq!(read_file(disk, "c/2").unwrap().unwrap(), b"new");
        assert_eq!(disk.open("c/2").unwrap().read_at(1, &mut [0; 3]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        disk.remove("c").and_then(|()| disk.remove("c")).unwrap();
        assert_eq!(read_file(disk, "c/2").unwrap(), None);
    });
}

#[test]
fn the_lock_has_one_holder() {
    on_both(|disk| {
        let guard = disk.lock().unwrap();
        assert_eq!(disk.lock().err().unwrap().kind(), ErrorKind::WouldBlock);
        drop(guard);
        disk.lock().unwrap();
    });
}

#[test]
fn a_read_only_disk_ignores_the_lock_and_refuses_writes() {
    let folder = tempfile::tempdir().unwrap();
    let (writer, reader) = (os_disk(folder.path()), read_only_os_disk(folder.path()));
    write_file(&*writer, "a", b"text").unwrap();
    let _guards = (writer.lock().unwrap(), reader.lock().unwrap());
    assert!(write_file(&*reader, "a", b"").is_err() && reader.open("a").unwrap().truncate(0).is_err());
    assert_eq!(read_file(&*reader, "a").unwrap().unwrap(), b"text");
}

#[test]
fn a_crash_ends_old_handles_and_frees_the_lock() {
    let device = MemoryDisk::default();
    let disk = device.mount();
    let (file, old_guard) = (disk.create("a").unwrap(), disk.lock().unwrap());
    device.crash(0);
    assert!(file.write_at(0, b"x").is_err() && disk.create("b").is_err());
    let _guard = device.mount().lock().unwrap();
    drop(old_guard);
    assert!(device.mount().lock().is_err());
}

#[test]
fn a_crash_can_lose_any_part_of_what_is_unsynced() {
    let outcome = |seed| {
        let device = MemoryDisk::default();
        device.mount().create("a").unwrap().write_at(0, b"xy").unwrap();
        device.crash(seed);
        read_file(&*device.mount(), "a").unwrap()
    };
    let possible = [&b""[..], b"x", b"\0y", b"xy"].map(|bytes| Some(bytes.to_vec()));
    assert_eq!((0..500).map(outcome).collect::<BTreeSet<_>>(), possible.into_iter().chain([None]).collect());
}

#[test]
fn a_file_is_replaced_whole_or_not_at_all() {
    for seed in 0..200 {
        let device = MemoryDisk::default();
        write_file(&*device.mount(), "a/b", b"old").unwrap();
        device.halt_after(seed % 6);
        let is_replaced = write_file(&*device.mount(), "a/b", b"the new one").is_ok();
        device.crash(seed);
        let found = read_file(&*device.mount(), "a/b").unwrap().unwrap();
        assert!(found == b"the new one" || (found == b"old" && !is_replaced), "seed {seed}");
    }
}
