//! Cuts a TCP stream into messages, in both ways of RFC 6587: each has its length in front, or an LF at its end.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio_util::codec::Decoder;

/// More than any datagram holds.
pub const MOST_BYTES: usize = 64 << 10;
const MOST_DIGITS: usize = 9;

#[derive(Debug, PartialEq)]
pub enum Frame {
    Whole(Bytes),
    /// With its start.
    TooLong(Bytes),
    CutOff(Bytes),
}

#[derive(Default)]
pub struct Framing {
    skipping: Option<Rest>,
    /// So many bytes of the present line have no LF.
    searched: usize,
}

/// Of a message that is too long.
enum Rest {
    Bytes(usize),
    Line,
}

/// The length that a message such as `11 <13>1 - ...` declares, and where it starts.
fn counted(bytes: &[u8]) -> Option<(usize, usize)> {
    let digits = bytes.iter().take(MOST_DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
    let length = str::from_utf8(&bytes[..digits]).ok()?.parse().ok().filter(|length| *length > 0)?;
    bytes[digits..].starts_with(b" <").then_some((length, digits + 1))
}

impl Decoder for Framing {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Frame>> {
        let start_of = |bytes: &[u8]| Bytes::copy_from_slice(&bytes[..1 << 10]);
        loop {
            let end = memchr::memchr(b'\n', &bytes[self.searched..]).map(|at| self.searched + at + 1);
            self.searched = 0;
            match (self.skipping.take(), counted(bytes), end) {
                (Some(Rest::Bytes(rest)), ..) if rest <= bytes.len() => bytes.advance(rest),
                (Some(Rest::Line), _, Some(end)) => bytes.advance(end),
                (Some(rest), ..) => {
                    self.skipping =
                        Some(if let Rest::Bytes(rest) = rest { Rest::Bytes(rest - bytes.len()) } else { rest });
                    bytes.clear();
                    return Ok(None);
                }
                (None, Some((length, start)), _) if bytes.len() < start + length.min(MOST_BYTES) => return Ok(None),
                (None, Some((length, start)), _) if length > MOST_BYTES => {
                    self.skipping = Some(Rest::Bytes(start + length));
                    return Ok(Some(Frame::TooLong(start_of(&bytes[start..]))));
                }
                (None, Some((length, start)), _) => {
                    return Ok(Some(Frame::Whole(Bytes::copy_from_slice(&bytes.split_to(start + length)[start..]))));
                }
                (None, None, Some(end)) if end <= MOST_BYTES + 1 => {
                    return Ok(Some(Frame::Whole(Bytes::copy_from_slice(&bytes.split_to(end)))));
                }
                (None, None, _) if bytes.len() > MOST_BYTES => {
                    self.skipping = Some(Rest::Line);
                    return Ok(Some(Frame::TooLong(start_of(bytes))));
                }
                (None, None, _) => {
                    self.searched = bytes.len();
                    return Ok(None);
                }
            }
        }
    }

    /// A last line needs no end.
    fn decode_eof(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Frame>> {
        Ok(self.decode(bytes)?.or_else(|| {
            let rest = bytes.split().freeze();
            self.searched = 0;
            (!rest.is_empty()).then(|| if counted(&rest).is_some() { Frame::CutOff(rest) } else { Frame::Whole(rest) })
        }))
    }
}
