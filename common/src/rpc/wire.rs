//! What crosses a connection: length-prefixed frames, each one tarpc message in the tagged encoding.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use epzilla_model::Digest;
use epzilla_model::codec::{self, tagged};
use futures::{Sink, SinkExt, Stream, StreamExt, future};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tarpc::{ClientMessage, RequestName, Response};
use tokio_util::codec::LengthDelimitedCodec;

use super::{Answer, Cause, Refusal};
use crate::SystemId;
use crate::host::Connection;

pub const MAX_FRAME_BYTES: usize = 256 << 20;
/// Leaves room for the envelope.
pub const MAX_BODY_BYTES: usize = MAX_FRAME_BYTES - 1_024;

/// tarpc measures its deadline on the real clock, so it is put out of reach and the caller's own decides.
const NEVER: Duration = Duration::from_secs(24 * 60 * 60);

/// The envelope of a request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub claim: Claim,
    pub service: String,
    /// The service's request, encoded. Its response comes back in the same way.
    pub body: Bytes,
}

impl RequestName for Call {
    fn name(&self) -> &str {
        &self.service
    }
}

/// The system that a call is meant for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Claim {
    name: u64,
    id: Option<SystemId>,
}

/// The system that a process belongs to. Its clones learn the id together.
#[derive(Clone, Debug)]
pub struct Identity {
    name: Arc<str>,
    name_hash: u64,
    id: Arc<OnceLock<SystemId>>,
}

impl Identity {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), name_hash: Digest::of(&name).0[0], id: Arc::default() }
    }

    pub fn id(&self) -> Option<SystemId> {
        self.id.get().copied()
    }

    /// Returns false if it has another id already.
    pub fn adopt(&self, id: SystemId) -> bool {
        *self.id.get_or_init(|| id) == id
    }

    pub(super) fn claim(&self) -> Claim {
        Claim { name: self.name_hash, id: self.id() }
    }

    pub(super) fn check(&self, claim: Claim) -> Answer<()> {
        match (self.id(), claim.id) {
            _ if claim.name != self.name_hash => {
                Err(Cause::Foreign.because(format!("it belongs to the system `{}`", self.name)))
            }
            (Some(own), Some(other)) if own != other => {
                Err(Cause::Foreign.because(format!("it belongs to system {own}, and the call is for system {other}")))
            }
            _ => Ok(()),
        }
    }
}

/// tarpc's message without its context, whose deadline a peer could set so that reading it panics.
#[derive(Serialize, Deserialize)]
enum Asking {
    Call { id: u64, call: Call },
    Cancel { id: u64 },
}

/// tarpc's response, in a layout that does not change with tarpc's releases.
#[derive(Serialize, Deserialize)]
struct Answering {
    id: u64,
    answer: Answer<Bytes>,
}

/// The refusal of a message that its reader cannot decode.
pub fn unreadable(what: &str, error: codec::Error) -> Refusal {
    let cause = if let codec::Error::Damaged(cause) = error { cause } else { error.to_string() };
    let own = env!("CARGO_PKG_VERSION");
    Cause::Foreign.because(format!("release {own} cannot read {what}, which may be of a later release: {cause}"))
}

/// For a connection's call of this number. A deadline before an earlier call's wakes tarpc's task, so their order must
/// not hang on the real clock, or a simulation would not replay.
pub fn context(number: u64) -> tarpc::context::Context {
    let mut context = tarpc::context::current();
    context.deadline += NEVER + Duration::from_secs(number % 4_096 * 10);
    context
}

pub fn calling(
    connection: Box<dyn Connection>,
) -> impl Stream<Item = io::Result<Response<Answer<Bytes>>>> + Sink<ClientMessage<Call>, Error = io::Error> {
    let response = |Answering { id, answer }| Response { request_id: id, message: Ok(answer) };
    frames(connection).map(move |answering| answering.map(response)).with(|message| {
        future::ready(match message {
            ClientMessage::Request(request) => Ok(Asking::Call { id: request.id, call: request.message }),
            ClientMessage::Cancel { request_id, .. } => Ok(Asking::Cancel { id: request_id }),
            _ => Err(io::Error::other("tarpc has a kind of message that this release cannot send")),
        })
    })
}

pub fn serving(
    connection: Box<dyn Connection>,
) -> impl Stream<Item = io::Result<ClientMessage<Call>>> + Sink<Response<Answer<Bytes>>, Error = io::Error> {
    let messages = frames(connection).map(|asking| {
        Ok(match asking? {
            Asking::Call { id, call } => {
                ClientMessage::Request(tarpc::Request { context: context(id), id, message: call })
            }
            Asking::Cancel { id } => ClientMessage::Cancel { trace_context: Default::default(), request_id: id },
        })
    });
    messages.with(|Response { request_id, message }| {
        // tarpc itself refuses a call only for that reason.
        let answer = message.unwrap_or_else(|_| Err(Cause::Busy.because("the member has too many calls under way")));
        future::ready(Ok(Answering { id: request_id, answer }))
    })
}

fn frames<In: DeserializeOwned, Out: Serialize>(
    connection: Box<dyn Connection>,
) -> impl Stream<Item = io::Result<In>> + Sink<Out, Error = io::Error> {
    let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(connection);
    frames
        .map(|frame| tagged::decode(&frame?).map_err(io::Error::other))
        .with(|message: Out| future::ready(Ok(Bytes::from(tagged::encode(&message)))))
}
