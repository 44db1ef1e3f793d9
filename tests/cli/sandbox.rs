//! A temporary folder to run the binary in.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A stream, and a trigger that fires for each of its events.
pub const RULES: &str = "CREATE STREAM e (ts TIMESTAMP, k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);
    CREATE TRIGGER seen AS SELECT k, n FROM e;";
pub const EVENTS: &str = "ts,k,n\n2026-01-01 00:00:01,a,1\n2026-01-01 00:00:02,b,2\n";

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| sandbox.write(name, text));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = epzilla(words);
        command.current_dir(self.0.path());
        command
    }

    pub fn run(&self, words: &str) -> Finished {
        Finished::of(&mut self.command(words))
    }
}

pub fn epzilla(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_epzilla"));
    command.args(words.split_whitespace()).stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap(), stdout, stderr }
    }

    /// Asserts the exit status, and that standard error has each of `phrases`.
    #[track_caller]
    pub fn expect(self, status: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
        self
    }

    /// One column of every alert, with spaces between.
    pub fn column(&self, name: &str) -> String {
        let shown = |alert: &Value| alert["row"][name].to_string().replace('"', "");
        json_lines(&self.stdout).iter().map(shown).collect::<Vec<_>>().join(" ")
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
