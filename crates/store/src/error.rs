//! What can go wrong with stored data.

use std::io;

use epzilla_model::codec;

use crate::Disk;

/// Each names the file and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: {cause}")]
    Io { path: String, cause: io::Error },
    #[error("{path}: {cause}")]
    Format { path: String, cause: codec::Error },
    /// A record that had been synced is not as it was written.
    #[error("{path}: record {number}, at offset {offset}, is damaged or missing")]
    Damaged { path: String, offset: u64, number: u64 },
    /// Nobody knows what the disk holds until the log is opened again.
    #[error("{cause}; the log takes no more writes, so check the disk and restart")]
    Poisoned { cause: String },
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether stored bytes have changed, as against the disk failing or the format being another.
    pub fn is_damage(&self) -> bool {
        matches!(
            self,
            Self::Damaged { .. } | Self::Format { cause: codec::Error::Damaged(_) | codec::Error::Foreign(_), .. }
        )
    }

    /// Whether the same write can succeed once there is room.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }
}

/// Adds the file to the system's bare errors.
pub(crate) trait At<T> {
    fn at(self, disk: &dyn Disk, path: &str) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, disk: &dyn Disk, path: &str) -> Result<T> {
        self.map_err(|cause| Error::Io { path: disk.describe(path), cause })
    }
}
