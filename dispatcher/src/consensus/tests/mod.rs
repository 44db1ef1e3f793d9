mod checkpoints;
mod elections;
mod founding;
mod offline;
mod released;
mod rig;

pub use rig::bulk;

const THREE: &[&str] = &["d1", "d2", "d3"];
