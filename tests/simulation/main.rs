//! The whole system on its production code, under turmoil, with faults that follow from a seed.
//!
//! `EPZILLA_SEEDS=17` or `EPZILLA_SEEDS=0..10000` chooses the seeds, and `EPZILLA_LOG=info` prints the members' logs.

mod checks;
mod clients;
mod faults;
mod large;
mod machine;
mod site;
mod story;
mod trace;
mod witness;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;

use site::{Site, Verdict};
use trace::{CHANGES, Trace};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUICK_SEEDS: Range<u64> = 0..20;
const MOST_FAILURES: usize = 10;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("EPZILLA_SEEDS") else { return QUICK_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("EPZILLA_SEEDS is a number, or a range such as 0..100");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(start, end)| number(start)..number(end))
}

fn run(seed: u64) -> Verdict<Trace> {
    site::run(seed, Site::furnish_at_random, story::play)
}

#[test]
fn the_promises_hold_under_faults() {
    let (seeds, failed) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let changes = Mutex::new(CHANGES.map(|words| (words, 0)));
    let next = || seeds.lock().unwrap().next().filter(|_| failed.lock().unwrap().len() < MOST_FAILURES);
    let work = || {
        while let Some(seed) = next() {
            match catch_unwind(|| run(seed)).unwrap_or(Err("a panic".into())) {
                Ok(trace) => {
                    changes.lock().unwrap().iter_mut().zip(trace.changes).for_each(|(sum, count)| sum.1 += count)
                }
                Err(cause) => {
                    eprintln!("seed {seed}: {cause}");
                    failed.lock().unwrap().push(seed);
                }
            }
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work)));
    let (failed, changes) = (failed.into_inner().unwrap(), changes.into_inner().unwrap());
    eprintln!("met on the way: {changes:?}");
    assert!(failed.is_empty(), "seeds {failed:?} have failed; replay one with EPZILLA_SEEDS=N EPZILLA_LOG=info");
    assert!(
        self::seeds() != QUICK_SEEDS || changes.iter().all(|(_, count)| *count > 0),
        "some kind of move was not tried"
    );
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..2 {
        let fingerprint = move || run(seed).map(|trace| trace.fingerprint());
        let elsewhere = thread::spawn(fingerprint);
        assert_eq!(fingerprint(), elsewhere.join().unwrap(), "seed {seed}");
    }
}
