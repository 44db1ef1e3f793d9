//! What crosses a connection: length-prefixed frames, each one tarpc message in the common encoding.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use epzilla_model::{Digest, codec};
use futures::{Sink, SinkExt, Stream, StreamExt, future};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tarpc::{ClientMessage, Response};
use tokio_util::codec::LengthDelimitedCodec;

use super::{Answer, Cause};
use crate::SystemId;
use crate::host::Connection;

pub const MAX_FRAME_BYTES: usize = 256 << 20;

/// tarpc measures its deadline on the real clock, so it is put out of reach and the caller's own decides.
const NEVER: Duration = Duration::from_secs(24 * 60 * 60);

#[tarpc::service]
pub trait Wire {
    async fn call(claim: Claim, name: String, body: Bytes) -> Answer<Bytes>;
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
    Call(u64, WireRequest),
    Cancel(u64),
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
) -> impl Stream<Item = io::Result<Response<WireResponse>>> + Sink<ClientMessage<WireRequest>, Error = io::Error> {
    frames(connection).with(|message| {
        future::ready(match message {
            ClientMessage::Request(request) => Ok(Asking::Call(request.id, request.message)),
            ClientMessage::Cancel { request_id, .. } => Ok(Asking::Cancel(request_id)),
            _ => Err(io::Error::other("tarpc has a kind of message that this release cannot send")),
        })
    })
}

pub fn serving(
    connection: Box<dyn Connection>,
) -> impl Stream<Item = io::Result<ClientMessage<WireRequest>>> + Sink<Response<WireResponse>, Error = io::Error> {
    frames(connection).map(|asking| {
        Ok(match asking? {
            Asking::Call(id, message) => ClientMessage::Request(tarpc::Request { context: context(id), id, message }),
            Asking::Cancel(request_id) => ClientMessage::Cancel { trace_context: Default::default(), request_id },
        })
    })
}

fn frames<In: DeserializeOwned, Out: Serialize>(
    connection: Box<dyn Connection>,
) -> impl Stream<Item = io::Result<In>> + Sink<Out, Error = io::Error> {
    let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(connection);
    frames
        .map(|frame| codec::decode(&frame?).map_err(io::Error::other))
        .with(|message: Out| future::ready(Ok(Bytes::from(codec::encode(&message)))))
}
