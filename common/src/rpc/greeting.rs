//! How a connection begins: TLS if there are keys, the caller's token, and the member's answer.
//!
//! Until the token has passed, a caller can make a member hold only a few kilobytes, for a few seconds.

use std::io;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::host::Connection;
use crate::security::{Grant, Keys, MAX_TOKEN_BYTES, MEMBER_NAME};

const MAGIC: [u8; 4] = *b"EPZN";
/// Of the framing. Releases with different ones cannot work together, and the greeting itself is the same in all.
const VERSION: u8 = 2;
const FULL_PIECE: usize = u8::MAX as usize;
const GREET_WITHIN: Duration = Duration::from_secs(5);

type Line = Box<dyn Connection>;

/// The inner error is the member's refusal.
pub async fn offer(mut line: Line, keys: Option<&Keys>) -> io::Result<Result<Line, String>> {
    if let Some(keys) = keys {
        let name = ServerName::try_from(MEMBER_NAME).map_err(io::Error::other)?;
        line = Box::new(TlsConnector::from(keys.calling.clone()).connect(name, line).await?);
    }
    say(&mut line, VERSION, keys.map_or("", |keys| &keys.token)).await?;
    let (_, refusal) = hear(&mut line).await?;
    Ok(if refusal.is_empty() { Ok(line) } else { Err(refusal) })
}

pub async fn accept(line: Line, keys: Option<&Keys>) -> io::Result<(Line, Grant)> {
    timeout(GREET_WITHIN, admit(line, keys)).await?
}

async fn admit(mut line: Line, keys: Option<&Keys>) -> io::Result<(Line, Grant)> {
    if let Some(keys) = keys {
        line = keys.shake_hands(line).await?;
    }
    let (version, token) = hear(&mut line).await?;
    let admitted = match keys {
        _ if version != VERSION => Err(other_framing(version)),
        Some(keys) => keys.admit(&token),
        None => Ok(Grant::unlimited()),
    };
    // In the caller's version, or it would not read the refusal.
    say(&mut line, version, admitted.as_ref().err().map_or("", String::as_str)).await?;
    Ok((line, admitted.map_err(io::Error::other)?))
}

fn other_framing(version: u8) -> String {
    let (own, other) = (env!("CARGO_PKG_VERSION"), if version == 1 { "release 0.1.0" } else { "a later release" });
    format!("the system runs epzilla {own}, which cannot work with this program of {other}; use {own} here too")
}

/// The text goes in pieces, each after its length in one byte. It ends with the first piece that is not full.
async fn say(line: &mut Line, version: u8, text: &str) -> io::Result<()> {
    let (mut bytes, (full, last)) = ([&MAGIC[..], &[version]].concat(), text.as_bytes().as_chunks::<FULL_PIECE>());
    for piece in full.iter().map(|piece| &piece[..]).chain([last]) {
        bytes.push(piece.len() as u8);
        bytes.extend_from_slice(piece);
    }
    line.write_all(&bytes).await?;
    line.flush().await
}

async fn hear(line: &mut Line) -> io::Result<(u8, String)> {
    let mut head = [0; MAGIC.len() + 1];
    line.read_exact(&mut head).await?;
    let [magic @ .., version] = head;
    if magic != MAGIC {
        return Err(io::Error::other("it speaks another protocol, or only one side has credentials"));
    }
    let mut text = Vec::new();
    while text.len() <= MAX_TOKEN_BYTES {
        let (start, length) = (text.len(), usize::from(line.read_u8().await?));
        text.resize(start + length, 0);
        line.read_exact(&mut text[start..]).await?;
        if length < FULL_PIECE {
            return Ok((version, String::from_utf8_lossy(&text).into()));
        }
    }
    Err(io::Error::other("the token is too long"))
}
