//! The forms in which openraft's types are stored and sent. openraft does not promise that its own serde layout stays.
//!
//! [`EntryId`], [`Members`], [`Frame`] and `Voter` are also stored in bincode, and never change. A damaged record is
//! overwritten in place with a peer's copy, so every release must give a record the same bytes. What may change is the
//! entry inside it, which the leader encodes once.

use std::collections::BTreeSet;

use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, VoteRequest, VoteResponse};
use openraft::{EntryPayload, StoredMembership};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::types::{LogId, Membership, Progress, Proposal, Record, Types, Vote, Voter, log_id, term_of};

/// A type of openraft that has a form of ours.
pub trait Encoded {
    type Form: Serialize + DeserializeOwned;

    fn to_form(&self) -> Self::Form;
    fn from_form(form: Self::Form) -> Self;
}

/// For `#[serde(with = "encoding")]`.
pub fn serialize<T: Encoded, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_form().serialize(serializer)
}

pub fn deserialize<'de, T: Encoded, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Form::deserialize(deserializer).map(T::from_form)
}

/// Makes one of openraft's responses the reply to a call.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "T: Encoded")]
pub struct Reply<T>(#[serde(with = "self")] pub T);

impl<T: Encoded> Encoded for Option<T> {
    type Form = Option<T::Form>;

    fn to_form(&self) -> Self::Form {
        self.as_ref().map(T::to_form)
    }

    fn from_form(form: Self::Form) -> Self {
        form.map(T::from_form)
    }
}

#[derive(Serialize, Deserialize)]
pub struct EntryId {
    term: u64,
    index: u64,
}

impl Encoded for LogId {
    type Form = EntryId;

    fn to_form(&self) -> EntryId {
        EntryId { term: term_of(self), index: self.index }
    }

    fn from_form(EntryId { term, index }: EntryId) -> Self {
        log_id(term, index)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Members {
    /// Two sets while the voters are changing.
    voters: Vec<BTreeSet<Voter>>,
    /// With the learners.
    all: Vec<Voter>,
}

impl Encoded for Membership {
    type Form = Members;

    fn to_form(&self) -> Members {
        Members { voters: self.get_joint_config().clone(), all: self.nodes().map(|(node, ())| node.clone()).collect() }
    }

    fn from_form(Members { voters, all }: Members) -> Self {
        Self::new_with_defaults(voters, all)
    }
}

/// A record of the log.
#[derive(Serialize, Deserialize)]
pub struct Frame {
    id: EntryId,
    content: FrameContent,
}

#[derive(Serialize, Deserialize)]
enum FrameContent {
    Blank,
    Entry(Bytes),
    Members(Members),
}

impl Encoded for Record {
    type Form = Frame;

    fn to_form(&self) -> Frame {
        let content = match &self.payload {
            EntryPayload::Blank => FrameContent::Blank,
            EntryPayload::Normal(proposal) => FrameContent::Entry(proposal.bytes().clone()),
            EntryPayload::Membership(membership) => FrameContent::Members(membership.to_form()),
        };
        Frame { id: self.log_id.to_form(), content }
    }

    fn from_form(Frame { id, content }: Frame) -> Self {
        let payload = match content {
            FrameContent::Blank => EntryPayload::Blank,
            FrameContent::Entry(bytes) => EntryPayload::Normal(Proposal::encoded(bytes)),
            FrameContent::Members(members) => EntryPayload::Membership(Membership::from_form(members)),
        };
        Self { log_id: LogId::from_form(id), payload }
    }
}

#[derive(Serialize, Deserialize)]
pub struct VoteForm {
    term: u64,
    candidate: Voter,
    is_committed: bool,
}

impl Encoded for Vote {
    type Form = VoteForm;

    fn to_form(&self) -> VoteForm {
        let (term, candidate) = (self.leader_id.term, self.leader_id.voted_for.clone());
        VoteForm { term, candidate, is_committed: self.is_committed() }
    }

    fn from_form(VoteForm { term, candidate, is_committed }: VoteForm) -> Self {
        if is_committed { Self::new_committed(term, candidate) } else { Self::new(term, candidate) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ProgressForm {
    last_applied: Option<EntryId>,
    members_since: Option<EntryId>,
    members: Members,
}

impl Encoded for Progress {
    type Form = ProgressForm;

    fn to_form(&self) -> ProgressForm {
        ProgressForm {
            last_applied: self.last_log_id.to_form(),
            members_since: self.last_membership.log_id().to_form(),
            members: self.last_membership.membership().to_form(),
        }
    }

    fn from_form(ProgressForm { last_applied, members_since, members }: ProgressForm) -> Self {
        let last_membership = StoredMembership::new(Encoded::from_form(members_since), Membership::from_form(members));
        Self { last_log_id: Encoded::from_form(last_applied), last_membership }
    }
}

#[derive(Serialize, Deserialize)]
pub struct AppendForm {
    vote: VoteForm,
    previous: Option<EntryId>,
    records: Vec<Frame>,
    committed: Option<EntryId>,
}

impl Encoded for AppendEntriesRequest<Types> {
    type Form = AppendForm;

    fn to_form(&self) -> AppendForm {
        AppendForm {
            vote: self.vote.to_form(),
            previous: self.prev_log_id.to_form(),
            records: self.entries.iter().map(Record::to_form).collect(),
            committed: self.leader_commit.to_form(),
        }
    }

    fn from_form(AppendForm { vote, previous, records, committed }: AppendForm) -> Self {
        Self {
            vote: Vote::from_form(vote),
            prev_log_id: Encoded::from_form(previous),
            entries: records.into_iter().map(Record::from_form).collect(),
            leader_commit: Encoded::from_form(committed),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum AppendReplyForm {
    Accepted { last: Option<EntryId> },
    Conflict { previous: EntryId },
    HigherVote { vote: VoteForm },
}

/// A conflict travels without its hint, so the leader searches for the last entry that both logs have.
impl Encoded for AppendResult<Types> {
    type Form = AppendReplyForm;

    fn to_form(&self) -> AppendReplyForm {
        match self {
            Ok(last) => AppendReplyForm::Accepted { last: last.to_form() },
            Err(AppendError::Conflict { log_id, hint: _ }) => AppendReplyForm::Conflict { previous: log_id.to_form() },
            Err(AppendError::HigherVote(vote)) => AppendReplyForm::HigherVote { vote: vote.to_form() },
        }
    }

    fn from_form(form: AppendReplyForm) -> Self {
        match form {
            AppendReplyForm::Accepted { last } => Ok(Encoded::from_form(last)),
            AppendReplyForm::Conflict { previous } => {
                Err(AppendError::Conflict { log_id: LogId::from_form(previous), hint: None })
            }
            AppendReplyForm::HigherVote { vote } => Err(AppendError::HigherVote(Vote::from_form(vote))),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct BallotForm {
    vote: VoteForm,
    last: Option<EntryId>,
    transfer_from: Option<VoteForm>,
}

impl Encoded for VoteRequest<Types> {
    type Form = BallotForm;

    fn to_form(&self) -> BallotForm {
        BallotForm {
            vote: self.vote.to_form(),
            last: self.last_log_id.to_form(),
            transfer_from: self.leadership_transfer_from.to_form(),
        }
    }

    fn from_form(BallotForm { vote, last, transfer_from }: BallotForm) -> Self {
        Self {
            vote: Vote::from_form(vote),
            last_log_id: Encoded::from_form(last),
            leadership_transfer_from: Encoded::from_form(transfer_from),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct BallotReplyForm {
    vote: VoteForm,
    is_granted: bool,
    last: Option<EntryId>,
}

impl Encoded for VoteResponse<Types> {
    type Form = BallotReplyForm;

    fn to_form(&self) -> BallotReplyForm {
        BallotReplyForm { vote: self.vote.to_form(), is_granted: self.vote_granted, last: self.last_log_id.to_form() }
    }

    fn from_form(BallotReplyForm { vote, is_granted, last }: BallotReplyForm) -> Self {
        Self { vote: Vote::from_form(vote), vote_granted: is_granted, last_log_id: Encoded::from_form(last) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct OfferReplyForm {
    vote: VoteForm,
}

impl Encoded for SnapshotResponse<Types> {
    type Form = OfferReplyForm;

    fn to_form(&self) -> OfferReplyForm {
        OfferReplyForm { vote: self.vote.to_form() }
    }

    fn from_form(OfferReplyForm { vote }: OfferReplyForm) -> Self {
        Self { vote: Vote::from_form(vote) }
    }
}
