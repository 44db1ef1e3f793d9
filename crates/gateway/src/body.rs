//! Reads a request's body, within limits that also hold after decompression.

use std::io::Read;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use flate2::read::MultiGzDecoder;
use futures::StreamExt;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use crate::Gateway;
use crate::problem::Problem;

pub const MOST_BYTES: usize = 16 << 20;
pub const ARRIVES_WITHIN: Duration = Duration::from_secs(60);
const ROOM_WAIT: Duration = Duration::from_secs(1);
const GZIP: [u8; 2] = [0x1f, 0x8b];

impl Gateway {
    /// The permit is its share of the gateway's memory.
    pub async fn read(&self, headers: &HeaderMap, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), Problem> {
        let encoding = headers.get(CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
        let is_gzip = match encoding.as_deref() {
            None | Some(b"identity") => false,
            Some(b"gzip" | b"x-gzip") => true,
            Some(_) => {
                return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the only Content-Encoding is gzip"));
            }
        };
        let mut room = self.make_room(0).await?;
        let slow = |_| {
            Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body has not arrived within {ARRIVES_WITHIN:?}"))
        };
        let mut bytes = timeout(ARRIVES_WITHIN, self.gather(body, &mut room)).await.map_err(slow)??;
        if is_gzip || bytes.starts_with(&GZIP) {
            room.merge(self.make_room(MOST_BYTES).await?);
            bytes = self.member.host().work(move || inflate(&bytes)).await?;
        }
        Ok((bytes, room))
    }

    /// Some excess is read too, since a client that is still writing would not see the answer.
    async fn gather<'a>(&'a self, body: Body, room: &mut SemaphorePermit<'a>) -> Result<Vec<u8>, Problem> {
        let (mut chunks, mut bytes, mut length) = (body.into_data_stream(), Vec::new(), 0);
        while let Some(chunk) = chunks.next().await.filter(|_| length <= 8 * MOST_BYTES) {
            let chunk = chunk.map_err(|cause| Problem::bad(format!("the body is cut off: {cause}")))?;
            length += chunk.len();
            if length <= MOST_BYTES {
                room.merge(self.make_room(chunk.len()).await?);
                bytes.extend_from_slice(&chunk);
            }
        }
        if length > MOST_BYTES {
            Err(too_large(&format!("the body has more than {} MiB", MOST_BYTES >> 20)))
        } else {
            Ok(bytes)
        }
    }

    async fn make_room(&self, bytes: usize) -> Result<SemaphorePermit<'_>, Problem> {
        let room = timeout(ROOM_WAIT, self.room.acquire_many(bytes as u32)).await.ok().and_then(Result::ok);
        room.ok_or_else(|| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many large requests are under way"))
    }
}

/// In lower case, and without parameters.
pub fn media_type(headers: &HeaderMap) -> String {
    let text = headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes())).unwrap_or_default();
    text.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// A body that is SQL.
pub fn sql(headers: &HeaderMap, body: &[u8]) -> Result<String, Problem> {
    if media_type(headers).ends_with("json") || media_type(headers).starts_with("multipart/") {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body is the SQL itself; send it as application/sql",
        ));
    }
    let sql = epzilla_model::read::document(body).map_err(|flaw| Problem::bad(flaw.in_full()))?;
    if sql.trim().is_empty() { Err(Problem::bad("the body has no SQL")) } else { Ok(sql.into_owned()) }
}

/// The parameter `charset` of the content type.
pub fn charset(headers: &HeaderMap) -> Option<String> {
    let parameters = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').filter_map(|part| part.split_once('='));
    let mut named = parameters.filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    Some(named.next()?.1.trim().trim_matches('"').into())
}

pub fn too_large(what: &str) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("{what}; nothing was taken, so send it in smaller parts"))
}

fn inflate(packed: &[u8]) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    let read = MultiGzDecoder::new(packed).take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes);
    match read.map_err(|cause| Problem::bad(format!("the body is not valid gzip: {cause}")))? {
        length if length > MOST_BYTES => {
            Err(too_large(&format!("the body has more than {} MiB once it is unpacked", MOST_BYTES >> 20)))
        }
        _ if bytes.starts_with(&GZIP) => Err(Problem::bad("the body is compressed twice")),
        _ => Ok(bytes),
    }
}
