//! A child process that does not outlive its test.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use super::eventually;

pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The next line of its standard output, or an empty one at the end.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Its exit status, or `None` if a signal ended it.
    pub fn wait(&mut self) -> Option<i32> {
        eventually("a process has ended", || self.child.try_wait().unwrap()).code()
    }

    pub fn stop(&mut self, which: Signal) -> Option<i32> {
        self.signal(which);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() {
            self.signal(Signal::CONT);
            self.signal(Signal::TERM);
            _ = self.child.wait();
        }
    }
}

pub fn signal(pid: u32, which: Signal) {
    _ = kill_process(Pid::from_raw(pid as i32).unwrap(), which);
}

pub fn exists(pid: u32) -> bool {
    test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok()
}
