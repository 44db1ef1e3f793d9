//! A member's data folder. One process at a time has it, and only the member that its label names.

use std::io;
use std::sync::Arc;

use epzilla_model::codec::{self, Envelope};
use epzilla_store::{Disk, read_sealed_with, write_file};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Fatal;
use epzilla_common::{MemberId, Role, SystemId};

/// Its version stands for the whole folder, so that an earlier release refuses a folder before it reads any other file.
/// The content is the same in versions 1 and 2.
const LABEL: Envelope = Envelope { what: "the label of a data folder", magic: *b"EPZF", version: 2 };
const LABEL_FILE: &str = "label";

/// What a data folder says about itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub system_name: String,
    pub system: Option<SystemId>,
    pub role: Role,
    pub id: MemberId,
    pub folder: u64,
}

impl Label {
    pub fn read(disk: &dyn Disk) -> Result<Option<Self>, Fatal> {
        Ok(Self::read_with_version(disk)?.map(|(_, label)| label))
    }

    fn read_with_version(disk: &dyn Disk) -> Result<Option<(u16, Self)>, Fatal> {
        Ok(read_sealed_with(disk, LABEL_FILE, &LABEL, |version, content| Ok((version, codec::decode(content)?)))?)
    }

    pub fn write(&self, disk: &dyn Disk) -> Result<(), Fatal> {
        Ok(write_file(disk, LABEL_FILE, &LABEL.seal(self))?)
    }

    /// Why a folder with this label is not for the member that `wanted` describes.
    fn mismatch(&self, wanted: &Self) -> Option<String> {
        if self.system_name != wanted.system_name {
            return Some(format!(
                "another system, `{}`, and the settings name `{}`",
                self.system_name, wanted.system_name
            ));
        }
        let is_other = self.role != wanted.role || self.id != wanted.id;
        is_other.then(|| format!("the {} `{}`, not to the {} `{}`", self.role, self.id, wanted.role, wanted.id))
    }
}

pub struct Folder {
    disk: Arc<dyn Disk>,
    label: Mutex<Label>,
    _lock: Box<dyn Send + Sync>,
}

impl Folder {
    /// An empty folder gets `blank` as its label, and an earlier release's label gets this release's version. Blocks.
    pub fn open(disk: Arc<dyn Disk>, blank: Label) -> Result<Self, Fatal> {
        let place = place(&*disk);
        // Before the lock, which would leave its file in a stranger's folder.
        refuse_strange_files(&*disk, &place)?;
        let lock = disk.lock().map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Fatal(format!(
                "the data folder {place} is in use by another process; stop that one, or give this one its own folder"
            )),
            _ => Fatal(format!("cannot lock the data folder {place}: {error}")),
        })?;
        let label = match Label::read_with_version(&*disk)? {
            Some((version, label)) => match label.mismatch(&blank) {
                Some(owner) => return Err(Fatal(format!("the data folder {place} belongs to {owner}"))),
                None if version < LABEL.version => label.write(&*disk).map(|()| label)?,
                None => label,
            },
            None => blank.write(&*disk).map(|()| blank)?,
        };
        Ok(Self { disk, label: Mutex::new(label), _lock: lock })
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    pub fn label(&self) -> Label {
        self.label.lock().clone()
    }

    /// Ties the folder to `system`, unless it has one. Returns the one that it has now. Blocks.
    pub fn bind_to(&self, system: SystemId) -> Result<SystemId, Fatal> {
        let mut label = self.label.lock();
        if label.system.is_none() {
            Label { system: Some(system), ..label.clone() }.write(&*self.disk)?;
        }
        Ok(*label.system.get_or_insert(system))
    }
}

/// How messages name the folder.
pub fn place(disk: &dyn Disk) -> String {
    let described = disk.describe("");
    described.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(&described).into()
}

fn refuse_strange_files(disk: &dyn Disk, place: &str) -> Result<(), Fatal> {
    let names = disk.list("").map_err(|error| Fatal(format!("cannot read the data folder {place}: {error}")))?;
    // A first start that was cut short leaves the lock, and perhaps a draft of the label.
    let is_harmless = |name: &str| matches!(name, "lost+found" | "lock" | "label.draft");
    match names.iter().find(|name| !is_harmless(name)) {
        Some(name) if !names.iter().any(|name| name == LABEL_FILE) => Err(Fatal(format!(
            "{place} is not a data folder: it holds `{name}` and has no label; name an empty or a new folder"
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use epzilla_store::memory_disk;

    use super::*;

    fn label() -> Label {
        Label { system_name: "shop".into(), system: None, role: Role::Node, id: "node-1".into(), folder: 7 }
    }

    fn refusal(disk: &Arc<dyn Disk>, wanted: Label) -> String {
        Folder::open(disk.clone(), wanted).err().expect("the folder is refused").0
    }

    #[test]
    fn a_folder_keeps_its_number_and_its_first_system() {
        let disk = memory_disk();
        assert_eq!(Folder::open(disk.clone(), label()).unwrap().bind_to(SystemId(1)).unwrap(), SystemId(1));
        let folder = Folder::open(disk, Label { folder: 8, ..label() }).unwrap();
        assert_eq!(folder.bind_to(SystemId(2)).unwrap(), SystemId(1));
        assert_eq!(folder.label(), Label { system: Some(SystemId(1)), ..label() });
    }

    #[test]
    fn a_folder_is_for_one_process_of_one_member() {
        let disk = memory_disk();
        let first = Folder::open(disk.clone(), label()).unwrap();
        assert!(refusal(&disk, label()).contains("in use by another process"));
        drop(first);
        assert!(refusal(&disk, Label { system_name: "bank".into(), ..label() }).contains("another system, `shop`"));
        assert!(refusal(&disk, Label { id: "node-2".into(), ..label() }).contains("belongs to the node `node-1`"));
        assert!(refusal(&disk, Label { role: Role::Dispatcher, ..label() }).contains("not to the dispatcher"));
    }

    #[test]
    fn a_newer_format_is_refused() {
        let disk = memory_disk();
        write_file(&*disk, LABEL_FILE, &Envelope { version: 3, ..LABEL }.seal(&label())).unwrap();
        assert!(refusal(&disk, label()).contains("format version 3"));
    }

    #[test]
    fn a_folder_with_other_files_is_refused() {
        let disk = memory_disk();
        disk.create("lost+found/1").unwrap();
        disk.create("notes.txt").unwrap();
        assert!(refusal(&disk, label()).contains("holds `notes.txt`"));
        disk.remove("notes.txt").unwrap();
        assert_eq!(Folder::open(disk, label()).unwrap().label(), label());
    }

    #[test]
    fn a_label_of_version_1_opens_and_then_keeps_that_release_out() {
        let (disk, released) = (memory_disk(), include_bytes!("fixtures/label"));
        let label = Label { system: Some(SystemId(0x5c0f_1e7a)), ..label() };
        let read_as_released =
            || epzilla_store::read_sealed::<Label>(&*disk, LABEL_FILE, &Envelope { version: 1, ..LABEL });
        write_file(&*disk, LABEL_FILE, released).unwrap();
        assert_eq!(Label::read(&*disk).unwrap().as_ref(), Some(&label));
        refusal(&disk, Label { id: "node-2".into(), ..label.clone() });
        assert!(read_as_released().is_ok(), "reading it, or refusing it, changes nothing");

        assert_eq!(Folder::open(disk.clone(), label.clone()).unwrap().label(), label);
        assert!(read_as_released().unwrap_err().to_string().contains("format version 2"));
    }
}
