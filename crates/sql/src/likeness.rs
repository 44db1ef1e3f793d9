//! How a statement compares with an earlier one for the same name. Layout, comments and letter case do not count.

use epzilla_model::Digest;

use crate::declare;
use crate::syntax::ast::CreateDerived;
use crate::syntax::canonical::{Canonical, Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// It stays the same definition, as a trigger does that has only other labels.
    Compatible,
    Different,
}

impl CreateDerived {
    pub fn likeness(&self, earlier: &Self) -> Likeness {
        if self.meaning() != earlier.meaning() {
            Likeness::Different
        } else if self.options.digest() == earlier.options.digest() {
            Likeness::Same
        } else {
            Likeness::Compatible
        }
    }

    /// Of all but the labels.
    fn meaning(&self) -> Digest {
        let ttl = self.options.iter().find(|option| option.name.name.is("state_ttl"));
        let ttl = ttl.map(|option| declare::duration_option(&option.value).ok());
        Form::new()
            .put(&self.kind)
            .put(&self.columns)
            .put(&self.query)
            .put(&self.suppress)
            .put(&ttl)
            .put(&self.function)
            .digest()
    }
}
