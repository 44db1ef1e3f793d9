//! Data folders and logs of records, checksummed and versioned, on a disk that a simulation can replace.
//!
//! Internal to epzilla: this crate has no stable API. Every call blocks.

mod disk;
mod error;
mod log;
mod mend;
mod whole;

pub use disk::{Disk, File, MemoryDisk, memory_disk, os_disk, read_only_os_disk};
pub use error::{Error, Result};
pub use log::{Log, Segment};
pub use mend::{read_sealed, read_sealed_with};
pub use whole::{link_files, read_file, write_file};
