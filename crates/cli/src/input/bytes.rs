//! The bytes of a file or of standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

pub struct Bytes {
    file: File,
    /// `None` for a live input: a pipe, socket or terminal, which may make a reader wait.
    pub size: Option<u64>,
    /// Whether reading is of no use once standard output is closed.
    pub(super) feeds_output: bool,
}

impl Bytes {
    /// Opens standard input if there is no path.
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        let file = path.map_or_else(platform::unbuffered_stdin, File::open)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::Error::other("it is a folder; give each of its files an --input of its own"));
        }
        Ok(Self { file, size: metadata.is_file().then_some(metadata.len()), feeds_output: true })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }
}

/// A read of a live input that feeds the output fails with `BrokenPipe` as soon as standard output is closed.
impl Read for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.size.is_none() && self.feeds_output && platform::output_closes_before(Some(&self.file)) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        self.file.read(buffer)
    }
}

/// Returns true once whoever reads standard output has gone, or false if there is no way to tell.
pub fn wait_for_closed_output() -> bool {
    platform::output_closes_before(None)
}

#[cfg(unix)]
mod platform {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;

    use rustix::event::{PollFd, PollFlags, poll};

    pub fn unbuffered_stdin() -> io::Result<File> {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    }

    /// Waits for either. Where that is not possible, the next write finds out.
    pub fn output_closes_before(input: Option<&File>) -> bool {
        let stdout = io::stdout();
        let mut watched = vec![PollFd::new(&stdout, PollFlags::empty())];
        watched.extend(input.map(|input| PollFd::new(input, PollFlags::IN)));
        let polled = rustix::io::retry_on_intr(|| poll(&mut watched, None));
        polled.is_ok() && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    }
}

#[cfg(windows)]
mod platform {
    use std::fs::File;
    use std::io;
    use std::os::windows::io::AsHandle;

    pub fn unbuffered_stdin() -> io::Result<File> {
        io::stdin().as_handle().try_clone_to_owned().map(File::from)
    }

    /// Here only the next write finds out.
    pub fn output_closes_before(_input: Option<&File>) -> bool {
        false
    }
}
