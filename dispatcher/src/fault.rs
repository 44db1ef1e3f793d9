//! Names a file in an error.

use std::fmt::Display;

use epzilla_member::Fatal;
use epzilla_store::Disk;

pub fn fault(disk: &dyn Disk, path: &str, cause: impl Display) -> Fatal {
    Fatal(format!("{}: {cause}", disk.describe(path)))
}
