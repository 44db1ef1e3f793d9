//! Damage is put right, from a copy or from checksums.

use bytes::Bytes;
use epzilla_store::{Error, Log, MemoryDisk, read_sealed, write_file};

use crate::FORMAT;

fn open(device: &MemoryDisk) -> Result<Log, Error> {
    Log::open(device.mount(), "log", &FORMAT, 1 << 20).and_then(|log| log.verify().map(|_| log))
}

fn written(records: &[Bytes]) -> (MemoryDisk, String, u64) {
    let device = MemoryDisk::default();
    let log = open(&device).unwrap();
    log.append(records).and_then(|()| log.sync()).unwrap();
    let (path, size) = device.files().remove(0);
    (device, path, size)
}

fn mend(device: &MemoryDisk, number: u64, copy: Option<&[u8]>) -> bool {
    Log::mend(device.mount(), "log", &FORMAT, number, copy, false).unwrap()
}

#[test]
fn any_flipped_bit_of_a_segment_is_mended_with_or_without_a_copy() {
    let records = ["first", "second", "third"].map(Bytes::from);
    for (offset, has_copy) in (0..written(&records).2).flat_map(|offset| [(offset, true), (offset, false)]) {
        let (device, path, _) = written(&records);
        device.flip_bit(&path, offset, offset as u8);
        if let Err(Error::Damaged { number, .. }) = open(&device) {
            assert!(mend(&device, number, has_copy.then(|| &records[number as usize][..])), "offset {offset}");
        }
        assert_eq!(open(&device).unwrap().read(0..9, usize::MAX).unwrap(), records, "offset {offset}");
    }
}

#[test]
fn worse_damage_needs_a_copy_and_only_the_right_one_is_taken() {
    let (device, path, size) = written(&["first".into()]);
    (1..=3).for_each(|back| device.flip_bit(&path, size - back, 0));
    assert!(!mend(&device, 0, None) && !mend(&device, 0, Some(b"other")));
    assert!(mend(&device, 0, Some(b"first")) && open(&device).is_ok());
}

#[test]
fn a_small_file_mends_itself_unless_its_disk_is_only_read() {
    let (device, sealed) = (MemoryDisk::default(), FORMAT.seal(&"vote"));
    write_file(&*device.mount(), "vote", &sealed).unwrap();
    for offset in 0..sealed.len() as u64 {
        device.flip_bit("vote", offset, 1);
        assert!(read_sealed::<String>(&*device.mount_read_only(), "vote", &FORMAT).is_err());
        assert_eq!(read_sealed::<String>(&*device.mount(), "vote", &FORMAT).unwrap().unwrap(), "vote");
    }
}
