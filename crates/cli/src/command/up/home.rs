//! The folder of a system that `up` runs: its lock, its shape, its settings, and where each member's files go.
//!
//! In the settings `up` owns `founders` and `peers`. Everything else that the user has written stays as it is.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::Role;
use epzilla_common::host::Host;
use epzilla_config::{Settings, SettingsFile};
use epzilla_member::Label;
use epzilla_store::{Disk, os_disk, read_file, read_only_os_disk, write_file};
use tokio::time::{Instant, sleep};

use super::shape::{SHAPE, Shape, Wishes, Written};
use crate::error::{Error, Result};

const CONFIG_FILE: &str = "epzilla.toml";
const SHAPE_FILE: &str = "shape";
/// The members of an `up` that was killed take a moment to stop.
const VACATED_WITHIN: Duration = Duration::from_secs(5);

pub struct Home {
    path: PathBuf,
    disk: Arc<dyn Disk>,
    file: SettingsFile,
    name: String,
    _lock: Box<dyn Send + Sync>,
}

impl Home {
    pub fn open(path: &Path) -> Result<Self> {
        let disk = os_disk(path);
        let lock = disk.lock().map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::with_help(
                format!("{} is in use: a system is already running there", path.display()),
                "stop it first, or pass another --dir",
            ),
            _ => Error::cannot(format_args!("use the folder {}", path.display()), error),
        })?;
        if Label::read(&*disk).map_err(plain)?.is_some() {
            let message = format!("{} is the data folder of one member, not the folder of a system", path.display());
            return Err(Error::with_help(
                message,
                "pass the folder above it, or found a system with `replay --restore`",
            ));
        }
        let config = path.join(CONFIG_FILE);
        let file = if config.exists() { SettingsFile::read(&config).map_err(plain)? } else { SettingsFile::default() };
        let name = name(path, &file)?;
        Ok(Self { path: path.into(), disk, file, name, _lock: lock })
    }

    pub fn shape(&self, wishes: &Wishes) -> Result<Shape> {
        let stored = read_file(&*self.disk, SHAPE_FILE).map_err(plain)?.map(|bytes| SHAPE.open(&bytes)).transpose();
        let last: Option<Shape> =
            stored.map_err(|error| Error::new(format!("{}: {error}", self.disk.describe(SHAPE_FILE))))?;
        let settings = self.file.settings();
        let written = Written {
            replicas: self.file.has("replicas").then_some(settings.replicas),
            founders: settings.founders.len(),
        };
        last.unwrap_or_default().reshaped(wishes, &written)
    }

    pub async fn wait_until_vacated(&self, shape: &Shape) -> Result<()> {
        let deadline = Instant::now() + VACATED_WITHIN;
        for data in shape.members.iter().map(|member| self.data(&member.id)).filter(|data| data.exists()) {
            while os_disk(&data).lock().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                if Instant::now() >= deadline {
                    return Err(Error::new(format!("the data folder {} is in use by another process", data.display())));
                }
                sleep(Duration::from_millis(10)).await;
            }
        }
        Ok(())
    }

    /// Writes the settings and the shape.
    pub fn save(&self, shape: &Shape) -> Result<Settings> {
        let mut settings = self.file.settings().clone();
        settings.name = self.name.clone();
        settings.replicas = shape.replicas;
        settings.founders = shape.of(Role::Dispatcher).map(|member| member.id.clone()).collect();
        let ports = shape.members.iter().filter_map(|member| member.port);
        settings.network.peers = ports.map(|port| SocketAddr::new(self.address(), port).to_string()).collect();
        write_file(&*self.disk, CONFIG_FILE, self.file.rewritten(&settings).as_bytes()).map_err(plain)?;
        write_file(&*self.disk, SHAPE_FILE, &SHAPE.seal(shape)).map_err(plain)?;
        Settings::load(&self.config()).map_err(plain)
    }

    pub fn address(&self) -> IpAddr {
        self.file.settings().network.address
    }

    pub fn config(&self) -> PathBuf {
        self.path.join(CONFIG_FILE)
    }

    /// As one word that names it from any folder.
    pub fn config_for_a_shell(&self) -> String {
        let path = std::path::absolute(self.config()).unwrap_or_else(|_| self.config()).display().to_string();
        let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/-_.".contains(c));
        if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
    }

    pub fn data(&self, id: &str) -> PathBuf {
        self.path.join(id)
    }

    pub fn log(&self, id: &str) -> PathBuf {
        self.path.join("logs").join(format!("{id}.log"))
    }
}

/// The name in the file, else that of the data, else a new one that no other system on this machine has.
fn name(path: &Path, file: &SettingsFile) -> Result<String> {
    if file.has("name") {
        return Ok(file.settings().name.clone());
    }
    let label = Label::read(&*read_only_os_disk(&path.join("dispatcher-1"))).map_err(plain)?;
    Ok(label.map_or_else(|| format!("local-{:08x}", Host::os().random() as u32), |label| label.system_name))
}

fn plain(error: impl Display) -> Error {
    Error::new(error.to_string())
}
