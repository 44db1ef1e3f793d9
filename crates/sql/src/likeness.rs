//! How a statement compares with an earlier one for the same name. Layout, comments and letter case do not count.

use epzilla_model::read::ReadOptions;
use epzilla_model::{Digest, Name};
use foldhash::HashSet;

use crate::declare;
use crate::syntax::ast::{CreateDerived, CreateInput, Kind};
use crate::syntax::canonical::{Canonical, Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// State carries over. A stream has only gained nullable columns, or has other limits on live time or another
    /// source. A stream or table has only another `encoding`. A view or trigger has only other labels.
    Compatible,
    Different,
}

impl CreateInput {
    pub fn likeness(&self, earlier: &Self) -> Likeness {
        if self.digest() == earlier.digest() {
            return Likeness::Same;
        }
        let known: HashSet<&Name> = earlier.columns.iter().map(|column| &column.name.name).collect();
        let decides_values = |name: &Name| !name.is("encoding") && ReadOptions::NAMES.iter().any(|it| name.is(it));
        let essence = |input: &Self| {
            let mut input = input.clone();
            if input.kind == Kind::Stream {
                input.columns.retain(|column| column.not_null || known.contains(&column.name.name));
            }
            input.options.retain(|option| decides_values(&option.name.name));
            input.digest()
        };
        if essence(self) == essence(earlier) { Likeness::Compatible } else { Likeness::Different }
    }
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
        Form::new().put(&self.kind).put(&self.columns).put(&self.query).put(&self.suppress).put(&ttl).digest()
    }
}
