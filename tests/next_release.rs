//! The five programs of a made-up later release, under a name that leaves `epzilla-programs` alone.

#[path = "programs.rs"]
mod programs;

use programs::main;
