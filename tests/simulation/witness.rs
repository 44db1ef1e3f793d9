//! Reads the committed log from every dispatcher as it grows, since they may cut it long before the checks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_common::LogIndex;
use epzilla_common::rpc::{Caller, Cause};
use epzilla_model::{Position, codec};
use epzilla_protocol::log::{ReadLog, Step, Wanted};
use tokio::time::sleep;

use crate::clients::STREAMS;
use crate::site::{Verdict, address};

/// Well within the time between two checkpoints, so that it misses nothing.
const RETRY_AFTER: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Witness {
    pub steps: RefCell<BTreeMap<LogIndex, Step>>,
    /// The entry and the position after all that it has.
    pub end: RefCell<(LogIndex, Position)>,
}

impl Witness {
    /// Ends only if the dispatcher contradicts what has been seen.
    pub async fn follow(&self, caller: &Caller, dispatcher: &str) -> Verdict {
        let mut request = ReadLog {
            from: LogIndex(0),
            wanted: Wanted::Streams(STREAMS.map(Into::into).into()),
            selection: None,
            reaches_back: false,
        };
        loop {
            let page = match caller.call(address(dispatcher), &request).await {
                Ok(page) => page,
                Err(refusal) => {
                    request.from = if refusal.cause == Cause::Gone { self.end.borrow().0 } else { request.from };
                    sleep(RETRY_AFTER).await;
                    continue;
                }
            };
            let known_end = self.end.borrow().0;
            for step in page.steps {
                let (index, mut steps) = (step.index, self.steps.borrow_mut());
                match steps.get(&index) {
                    None if index >= known_end => _ = steps.insert(index, step),
                    Some(known) if codec::encode(known) == codec::encode(&step) => {}
                    _ => return Err(format!("{dispatcher} has committed another entry {index} than was seen before")),
                }
            }
            self.end.replace_with(|end| (page.next, page.frontier).max(*end));
            request.from = page.next;
        }
    }
}
