//! A system is rolled to a later release while events flow.
//!
//! That release is this source with the feature `next-release`. It has another name, and one more field in the beacon,
//! in the catalog's row of a leader, in every log entry, and in several requests and replies. In those last, serde's
//! `tag` writes the field.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use epzilla_protocol::beacon::RELEASE;
use serde_json::{Value, json};

use crate::faults::under_load;
use crate::harness::{Signal, System};
use crate::sandbox::install;

const THIS_BUILD: &str = env!("CARGO_BIN_EXE_epzilla-programs");

/// Builds into the tests' own target folder, where only the crates from the catalog on are compiled again.
fn build_next_release() -> PathBuf {
    let (cargo, target) = (Path::new(env!("CARGO")), Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    let mut build = Command::new(cargo);
    build.args(["build", "--offline", "--profile", "test", "--workspace", "--example", "next-release"]);
    build.args(["--features", "epzilla-tests/next-release", "--target-dir"]).arg(target);
    build.current_dir(env!("CARGO_MANIFEST_DIR"));
    // Cargo sets these for a test. Some build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.to_string_lossy().starts_with(it)) {
            build.env_remove(name);
        }
    }
    // Through `sudo` it must still build as the folder's owner, and with that user's compiler and crates.
    let owner = fs::metadata(target).unwrap();
    if rustix::process::geteuid().is_root() && owner.uid() != 0 {
        let path = format!("{}:{}", cargo.parent().unwrap().display(), env!("PATH"));
        build.uid(owner.uid()).gid(owner.gid()).env("PATH", path).env("HOME", env!("HOME"));
        build.envs(option_env!("CARGO_HOME").map(|home| ("CARGO_HOME", home)));
    }
    assert!(build.status().unwrap().success(), "the next release does not build");
    target.join("debug/examples/next-release")
}

#[test]
#[ignore = "it builds the programs again, which takes minutes"]
fn a_system_under_load_is_rolled_to_the_next_release_member_by_member() {
    let (next_build, next) = (build_next_release(), format!("{RELEASE}+next"));
    let programs = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    install(Path::new(THIS_BUILD), programs.path());
    let mut system = System::with_settings("[log]\ncheckpoint_every = '500ms'\n");
    system.start_with(&programs.path().join("epzilla"), "--ha");
    let release_of = |id: &str| system.members().into_iter().find(|it| it["id"] == id).unwrap()["release"].clone();

    under_load(&system, |progress| {
        assert_eq!(system.status()["releases"], json!([RELEASE]));
        install(&next_build, programs.path());
        // The roles take turns, so that each has both releases for long. Leaders go last, and meet upgraded followers.
        let mut members = system.members();
        let id = |member: &Value| member["id"].as_str().unwrap().to_owned();
        members.sort_by_key(|member| (member["leader"] == true, id(member).pop()));
        for (done, member) in members.iter().map(id).enumerate() {
            if done > 0 {
                assert_eq!(system.status()["releases"], json!([RELEASE, next]));
                assert!(system.ok("status").stdout.contains("releases are mixed"));
            }
            assert_eq!(release_of(&member), RELEASE);
            system.restart(&member, Signal::TERM);
            system.wait_until_healthy();
            assert_eq!(release_of(&member), next);
            progress();
            system.wait_for_checkpoint();
        }
        assert_eq!(system.status()["releases"], json!([next]));
        assert!(!system.ok("status").stdout.contains("mixed"));
    });

    // The log now has entries of both releases, and this build's `replay` skips the field that it does not know.
    system.stop();
    system.run("replay run/dispatcher-1 --verify").expect(0, &[]);
}
