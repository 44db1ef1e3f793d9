//! Asking why a trigger has fired, or why not.

use std::time::{Duration, SystemTime};

use epzilla_model::{Micros, words};
use epzilla_protocol::inquiry::{self as wire, Question};

use crate::error::{ErrorKind, Result};
use crate::{Client, Search, Subscribe, time};

/// A question for [`Client::why`](crate::Client::why), with the arguments of `epzilla why`.
///
/// ```
/// use epzilla_client::Why;
///
/// let fired = Why::trigger("card_testing").id("5c0f1e7a");
/// let silent = Why::trigger("card_testing").key("card=4417");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Why(wire::Why);

impl Why {
    /// It needs an id, or else a key or a time.
    pub fn trigger(name: &str) -> Self {
        Self(wire::Why { trigger: name.into(), ..wire::Why::default() })
    }

    /// Asks for the events behind this alert, of whichever version gave it. The first digits will do.
    pub fn id(self, id: &str) -> Self {
        Self(wire::Why { id: Some(id.into()), ..self.0 })
    }

    /// Asks what became of the events with this `COLUMN=VALUE`. The column may be left out if it is the trigger's key.
    pub fn key(mut self, key: &str) -> Self {
        self.0.keys.push(key.into());
        self
    }

    /// Looks at the events around this time, with the version that was live then, and not at the last ones.
    pub fn at(self, time: SystemTime) -> Self {
        Self(wire::Why { at: Some(time::clamped(time)), ..self.0 })
    }

    /// How far before and after that time. By default it is as far as the trigger reaches.
    pub fn within(self, span: Duration) -> Self {
        Self(wire::Why { within: Some(span.as_micros().try_into().unwrap_or(Micros::MAX)), ..self.0 })
    }

    /// Asks about the version that was live after this edition.
    pub fn edition(self, edition: u64) -> Self {
        Self(wire::Why { edition: Some(edition), ..self.0 })
    }

    /// An alert's time, if the alert log still has it, spares the system the rest of the log.
    pub(crate) async fn question(self, client: &Client, owner: Option<&str>) -> Result<Question> {
        let (mut why, invalid) = (self.0, |why: &str| ErrorKind::Invalid.because(why));
        match (&why.id, why.keys.is_empty() && why.at.is_none()) {
            (None, true) => return Err(invalid("ask about an id, a key or a time")),
            (Some(_), false) => return Err(invalid("an id goes with no key and no time")),
            (None, false) => {}
            (Some(id), true) => {
                let id = words::id_prefix(id).map_err(|why| invalid(&why))?;
                let wanted = Subscribe::from_now().trigger(why.trigger.as_str()).id(&id);
                let mut search = Search::open(client, owner.into_iter().fold(wanted, Subscribe::owner), false).await?;
                let (mut found, enough) = (Vec::new(), if id.len() < words::ID_DIGITS { 2 } else { 1 });
                while found.len() < enough
                    && let Some(page) = search.next_page().await?
                {
                    found.extend(page.iter().filter_map(|(_, it)| Some((it.as_alert()?.clone(), it.header.is_late))));
                }
                if let [(one, _), (other, _), ..] = &found[..] {
                    let (one, other) = (one.id, other.id);
                    return Err(invalid(&format!("several alerts' ids start with {id}, such as {one} and {other}")));
                }
                if let Some((alert, is_late)) = found.pop() {
                    (why.at, why.given) = (alert.time, Some(wire::Given { row: alert.row, is_late }));
                }
                why.id = Some(id);
            }
        }
        Ok(Question::Why(why))
    }
}
