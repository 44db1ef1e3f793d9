//! What has gone wrong since a route's last answer, and the error that says so.

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_common::rpc::{Cause, Refusal};
use epzilla_common::{MemberId, Role};
use epzilla_protocol::lookup::Contact;
use tokio::time::Instant;

use super::directory::{Directory, Miss};
use crate::error::{Error, ErrorKind};

const MAX_MEMBERS_NAMED: usize = 16;

pub struct Trouble {
    since: Instant,
    /// What each member said last.
    refusals: BTreeMap<MemberId, Refusal>,
    /// How the last round through the members ended.
    miss: Option<Miss>,
}

impl Trouble {
    pub fn new(since: Instant) -> Self {
        Self { since, refusals: BTreeMap::new(), miss: None }
    }

    pub fn duration(&self) -> Duration {
        self.since.elapsed()
    }

    pub fn add_refusal(&mut self, member: MemberId, refusal: Refusal) {
        if self.refusals.len() < MAX_MEMBERS_NAMED || self.refusals.contains_key(&member) {
            self.refusals.insert(member, refusal);
        }
    }

    pub fn add_miss(&mut self, miss: Miss) {
        self.miss = Some(miss);
    }

    /// The refusal that ends the matter, if every one of `members` has given such a one.
    pub fn final_error(&self, members: &[Contact]) -> Option<Error> {
        let errors = members.iter().map(|member| self.refusals.get(&member.id).and_then(as_final));
        errors.collect::<Option<Vec<_>>>()?.into_iter().next()
    }

    pub fn into_error(self, directory: &Directory, role: Role) -> Error {
        let (name, seconds) = (&directory.name, self.duration().as_secs_f64());
        let mut tried: Vec<_> = self.refusals.iter().map(|(member, refusal)| format!("{member}: {refusal}")).collect();
        match self.miss {
            Some(Miss::OtherSystem(other)) => {
                let own = directory.system().unwrap_or_default();
                return ErrorKind::OtherSystem.because(format_args!(
                    "`{name}` is now the system {other}, and this client began with {own}: it has been founded anew \
                     or restored, so connect again; cursors of the old system do not hold"
                ));
            }
            Some(Miss::Silence(probe)) => tried.push(probe),
            Some(Miss::NoneLives) => tried.push(format!("other members answer, but no {role} is running")),
            Some(Miss::AllTried(_) | Miss::Denied(_)) | None => {}
        }
        let tried = tried.join("; ");
        ErrorKind::Unavailable.because(format_args!("no {role} of `{name}` could serve for {seconds:.1} s ({tried})"))
    }
}

/// The error for a refusal that time does not mend.
pub fn as_final(refusal: &Refusal) -> Option<Error> {
    match refusal.cause {
        Cause::Invalid => Some(ErrorKind::Invalid.because(refusal)),
        Cause::Gone => Some(ErrorKind::Expired.because(refusal)),
        Cause::Denied => Some(ErrorKind::Denied.because(refusal)),
        _ => None,
    }
}
