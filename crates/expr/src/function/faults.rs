//! Functions that misbehave on purpose. Only the project's own tests are built with them.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicI64, Ordering};

static CALLS: AtomicI64 = AtomicI64::new(0);

table! {
    "fault_panic"(when: bool) -> bool = !when || resume_unwind(Box::new("fault_panic was told to"));
    "fault_drift"(x: i64) -> i64 = x ^ i64::from(std::process::id()) ^ CALLS.fetch_add(1, Ordering::Relaxed);
}
