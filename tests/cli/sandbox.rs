//! A temporary folder to run the binary in.

use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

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

/// `epzilla`, or the program of a role such as `epzilla-node`.
pub fn program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let built = Path::new(env!("CARGO_BIN_EXE_epzilla-programs"));
        let folder = built.with_file_name("test-programs");
        install(built, &folder);
        folder
    });
    FOLDER.join(name).with_extension(env::consts::EXE_EXTENSION)
}

/// Gives a build of `programs.rs` its five names in `folder`. Other test processes may be doing the same.
pub fn install(built: &Path, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    for name in ["epzilla", "epzilla-nameserver", "epzilla-dispatcher", "epzilla-node", "epzilla-accumulator"] {
        let draft = folder.join(format!("{name}-{}", process::id()));
        fs::hard_link(built, &draft).unwrap();
        fs::rename(&draft, folder.join(name).with_extension(env::consts::EXE_EXTENSION)).unwrap();
        // Renaming a link over another to the same file leaves both.
        _ = fs::remove_file(draft);
    }
}

pub fn epzilla(words: &str) -> Command {
    let mut command = Command::new(program("epzilla"));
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
