//! Keeps each source's place in its broker.

use epzilla_model::Name;
use epzilla_protocol::connectors::Offsets;

use super::{Content, StateMachine};

impl StateMachine {
    pub fn offsets(&self, input: &Name) -> Offsets {
        self.offsets.get(input).map(|(_, offsets)| offsets.clone()).unwrap_or_default()
    }

    /// A batch from a broker is taken only right after the one that it follows, whoever has read the two.
    pub(super) fn check_offsets(&self, content: &Content) -> Result<(), String> {
        if content.bookmark.as_ref().is_some_and(|it| it.follows != self.offsets(&content.target).digest()) {
            return Err("another reader of the broker has come first".into());
        }
        Ok(())
    }

    pub(super) fn keep_offsets(&mut self, content: &Content) {
        if let Some(bookmark) = &content.bookmark {
            self.offsets.insert(content.target.clone(), (content.created, bookmark.offsets.clone()));
        }
    }
}
