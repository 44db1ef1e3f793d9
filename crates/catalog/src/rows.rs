//! The catalog's tables, and the rows that hold definitions. They are stored in the log and in checkpoints in the
//! tagged encoding, so a row may gain fields by the rules of `codec::tagged`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::codec::tagged;
use epzilla_model::{Digest, Name, Position, SchemaKind, Stage, Time, Type};
use serde::{Deserialize, Serialize};

use super::access::{Audited, Revoked};
use super::births::{Backfilled, Birth, Pinned, WarmUp};
use super::corrections::{Corrected, Correction, Horizon};
use super::revisions::Revised;
use super::runs::{Allowance, Delivered, Run};
use super::sinks::{Delivery, Refused, Resent, Silence, Sink};
use super::tables::{Filled, Holders};
use super::topology::{
    Checkpoint, Draining, Enlisted, Group, InSync, Leader, LoadIndex, Moved, Presence, Replicas, Shard,
};
use super::{Catalog, Stored, Write};
use epzilla_common::{MemberId, RunId, ShardId};

pub trait Row: Sized + 'static {
    const TABLE: Table;
    fn of(record: &Record) -> Option<&Self>;
    fn into_record(self) -> Record;
}

macro_rules! tables {
    ($($row:ident by $key:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Table { $($row),* }

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Record { $($row(Arc<Stored<$row>>)),* }

        impl Record {
            pub fn table(&self) -> Table {
                match self { $(Self::$row(_) => Table::$row),* }
            }

            pub fn key(&self) -> Key {
                match self { $(Self::$row(row) => ($key as fn(&$row) -> Key)(row)),* }
            }
        }

        $(impl Row for $row {
            const TABLE: Table = Table::$row;

            fn of(record: &Record) -> Option<&Self> {
                if let Record::$row(row) = record { Some(row) } else { None }
            }

            fn into_record(self) -> Record {
                Record::$row(Arc::new(Stored::new(self)))
            }
        })*
    };
}

tables! {
    Input by |row| (&row.name).into();
    Derived by |row| (&row.name).into();
    Reading by |row| Key::Pair(row.read.clone(), row.reader.clone());
    Retired by |row| (&row.name).into();
    Edition by |_| Key::Only;
    Shard by |row| row.id.into();
    Replicas by |row| row.shard.into();
    Enlisted by |row| (&row.node).into();
    Leader by |row| (&row.group).into();
    InSync by |row| (&row.accumulator).into();
    Checkpoint by |_| Key::Only;
    Quarantine by |row| Key::Version(row.name.clone(), row.created, row.shard);
    LoadIndex by |row| Key::Group(Group::Cluster(row.cluster.clone()));
    Draining by |row| (&row.member).into();
    Moved by |row| Key::Number(row.number);
    Sink by |row| (&row.name).into();
    Delivery by |row| (&row.sink).into();
    Revoked by |row| Key::Token(row.holder.clone(), 0);
    Audited by |row| Key::Token(row.act.token.clone(), row.nth);
    Allowance by |_| Key::Only;
    Run by |row| row.id.into();
    Delivered by |row| row.run.into();
    Holders by |row| (&row.table).into();
    Filled by |row| (&row.table).into();
    Revised by |row| Key::Number(row.edition);
    WarmUp by |_| Key::Only;
    Pinned by |row| Key::Number(row.checkpoint.0);
    Backfilled by |row| Key::Number(row.first.0);
    Corrected by |row| (&row.stream).into();
    Correction by |row| Key::Number(row.number);
    Horizon by |_| Key::Only;
    Silence by |row| Key::Number(row.id.into());
    Refused by |row| Refused::key(&row.sink, &row.id);
    Resent by |row| (&row.sink).into();
    Presence by |row| (&row.member).into();
}

impl Table {
    /// What only an apply or a change to the shards may write.
    pub const DEFINITIONS: &[Self] = &[
        Self::Input,
        Self::Derived,
        Self::Reading,
        Self::Retired,
        Self::Edition,
        Self::Shard,
        Self::Sink,
        Self::Holders,
        Self::Filled,
        Self::Revised,
        Self::WarmUp,
    ];
    /// All that a shard computes by.
    pub const COMPUTED: &[Self] = &[
        Self::Input,
        Self::Derived,
        Self::Reading,
        Self::Retired,
        Self::Edition,
        Self::Shard,
        Self::Quarantine,
        Self::Allowance,
        Self::Holders,
        Self::WarmUp,
        Self::Corrected,
    ];
    /// The small tables, which every member watches.
    pub const TOPOLOGY: &[Self] = &[
        Self::Shard,
        Self::Replicas,
        Self::Enlisted,
        Self::Leader,
        Self::InSync,
        Self::Checkpoint,
        Self::Quarantine,
        Self::LoadIndex,
        Self::Draining,
        Self::Revoked,
        Self::Run,
        Self::Correction,
    ];
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Key {
    /// Of a table with one row.
    Only,
    Name(Name),
    Shard(ShardId),
    Member(MemberId),
    Group(Group),
    Pair(Name, Name),
    /// A name, the edition that created it, and a shard.
    Version(Name, u64, ShardId),
    Number(u64),
    /// A token's holder, and a number.
    Token(String, u64),
}

impl From<&Name> for Key {
    fn from(name: &Name) -> Self {
        Self::Name(name.clone())
    }
}

impl From<ShardId> for Key {
    fn from(shard: ShardId) -> Self {
        Self::Shard(shard)
    }
}

impl From<RunId> for Key {
    fn from(run: RunId) -> Self {
        Self::Number(run.0)
    }
}

impl From<&MemberId> for Key {
    fn from(member: &MemberId) -> Self {
        Self::Member(member.clone())
    }
}

impl From<&Group> for Key {
    fn from(group: &Group) -> Self {
        Self::Group(group.clone())
    }
}

/// A stream or a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: Name,
    pub owner: String,
    /// Its `CREATE` statements, oldest first, each with the edition that brought it.
    pub texts: Vec<(u64, String)>,
    /// The edition that created it. Its clock or its rows start anew when this changes.
    pub created: u64,
    /// Of the last text, as `columns` is.
    pub kind: SchemaKind,
    pub columns: Vec<(Name, Type)>,
    /// Names the last text. A batch that was decoded against another is not taken.
    pub version: Digest,
    /// The streams on whose watermarks some operator waits together with this one's.
    pub partners: Vec<Name>,
    /// Of the `INSERT` and `DELETE` statements that last came with a table's declaration.
    pub filled_by: Option<Digest>,
    /// What the last text was compiled to, encoded. Release 0.1.0 stored none.
    pub schema: Option<Bytes>,
    /// The options that are a connector's, if it has any. `None` in a row of release 0.1.0.
    pub source: Option<BTreeMap<String, String>>,
}

impl Input {
    pub fn is_table(&self) -> bool {
        matches!(self.kind, SchemaKind::Table { .. })
    }
}

/// A view, a trigger or a function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Derived {
    pub name: Name,
    pub owner: String,
    pub text: String,
    pub is_trigger: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_function: bool,
    /// What the nodes run, encoded. Release 0.1.0 stored none.
    pub plan: Option<Bytes>,
    pub version: Digest,
    /// How often its name was created before.
    pub generation: u64,
    /// The edition that created it, or that has built its state anew.
    pub created: u64,
    /// The streams, tables, views and triggers that its text names.
    pub reads: Vec<Name>,
    /// Whether it, or anything that it reads, keeps state.
    pub keeps_state: bool,
    /// The plan identities of its own operators.
    pub operators: Vec<Digest>,
    /// Whether all its operators have keys and are in the first stage, so that a split needs no rows to cross.
    pub splits: bool,
    /// The last stage of its operators, if that is not the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_stage: Option<Stage>,
    #[serde(rename = "sink", deserialize_with = "tagged::one_or_many")]
    pub sinks: Vec<Name>,
    /// Its shard group.
    pub shard: ShardId,
    /// `None` without state. Release 0.1.0 stored none: all its operators are of the edition `created`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub birth: Option<Box<Birth>>,
    /// It gives no alerts for what arrives before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<Time>,
}

impl Derived {
    /// That version of it, unless it has been dropped, replaced or stopped.
    pub fn present<'a>(catalog: &'a Catalog, name: &Name, created: u64) -> Option<&'a Self> {
        let row = catalog.get::<Self>(name).filter(|row| row.created == created);
        row.filter(|row| Quarantine::about(catalog, row).next().is_none())
    }
}

impl Catalog {
    /// The streams that a view or trigger reads, also through others.
    pub fn streams_beneath<'a>(&'a self, row: &'a Derived) -> Vec<&'a Input> {
        let (mut open, mut seen, mut streams) = (Vec::from_iter(&row.reads), BTreeSet::new(), Vec::new());
        while let Some(name) = open.pop() {
            if seen.insert(name) {
                streams.extend(self.get::<Input>(name).filter(|input| !input.is_table()));
                open.extend(self.get::<Derived>(name).into_iter().flat_map(|read| &read.reads));
            }
        }
        streams
    }

    /// A catalog of only these views and triggers, all that they read, and the streams and tables.
    #[must_use]
    pub fn excerpt<'a>(&'a self, names: impl IntoIterator<Item = &'a Name>) -> Self {
        let (mut open, mut rows) = (Vec::from_iter(names), BTreeMap::new());
        while let Some(name) = open.pop() {
            if let Some(row) = self.get::<Derived>(name).filter(|_| !rows.contains_key(name)) {
                rows.insert(name, Write::Put(row.clone().into_record()));
                open.extend(&row.reads);
            }
        }
        let mut excerpt = self.only(&[Table::Input]);
        excerpt.write(&Vec::from_iter(rows.into_values()));
        excerpt
    }
}

/// That a view or trigger is read by another, so that readers are found without a scan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub read: Name,
    pub reader: Name,
}

impl Reading {
    /// By name.
    pub fn readers<'a>(catalog: &'a Catalog, read: &Name) -> impl Iterator<Item = &'a Name> + use<'a> {
        let (rows, read) = (catalog.starting_at::<Self>(Key::Pair(read.clone(), Name::default())), read.clone());
        rows.take_while(move |row| row.read == read).map(|row| &row.reader)
    }
}

/// The name of a dropped view or trigger, so that a namesake's alerts get other ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub name: Name,
    pub generation: u64,
}

/// Counts the applies that changed something. Each of them, and each change to the shards, reads and writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    pub number: u64,
    /// The ids of the last few, by which a retry is recognised.
    pub requests: Vec<u128>,
    /// No id is used twice.
    pub last_shard: ShardId,
    /// False until the first apply after release 0.1.0 has stored the plans of that release's definitions.
    #[serde(default)]
    pub has_plans: bool,
    /// The definitions' state has been built anew for the backfilled batches before this position.
    #[serde(default)]
    pub backfilled: Position,
}

/// A view or trigger that is stopped. The row outlives it, since every replay of that stretch must skip it too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quarantine {
    pub name: Name,
    pub created: u64,
    pub shard: ShardId,
    /// The first position that it does not see in that shard. In any other shard of its shard group, it ends where the
    /// row is written.
    pub at: Position,
    #[serde(default)]
    pub reason: StopReason,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    /// It made the engine panic. No replica of the shard had passed `at` when the row was written.
    #[default]
    Panic,
    /// A replica could not load its plan or its state. Any other replica runs it until where the row is written.
    Unrestorable,
    /// Its background run had come only to `at`. Any shard that still runs it does so until where the row is written.
    Behind,
}

impl Quarantine {
    /// The rows about a definition.
    pub fn about<'a>(catalog: &'a Catalog, definition: &'a Derived) -> impl Iterator<Item = &'a Self> {
        let rows = catalog.starting_at::<Self>(Key::Version(definition.name.clone(), definition.created, ShardId(0)));
        rows.take_while(|row| row.name == definition.name && row.created == definition.created)
    }

    /// Whether it is about the definition that has its name now.
    pub fn holds(&self, definitions: &Catalog) -> bool {
        definitions.get::<Derived>(&self.name).is_some_and(|row| row.created == self.created)
    }
}
