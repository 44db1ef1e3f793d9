//! Undoes gzip and zstd, which are known by their first bytes.

use std::io::{self, BufReader, Cursor, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;

use super::BLOCK_BYTES;

pub(super) type Input = Box<dyn Read + Send>;

const HEAD_BYTES: usize = 5;

/// The content of an input that may be compressed.
pub fn decompressed(input: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
    let (head, rest) = open(input)?;
    Ok(Box::new(Cursor::new(head).chain(rest)))
}

/// The first few bytes of the content, and the rest of it.
pub(super) fn open(mut input: Input) -> io::Result<(Vec<u8>, Input)> {
    let head = read_head(&mut input)?;
    let whole = |head, input| BufReader::with_capacity(BLOCK_BYTES, Cursor::new(head).chain(input));
    let mut content: Input = match head[..] {
        [0x1f, 0x8b, ..] => Box::new(Named { name: "gzip", decoder: MultiGzDecoder::new(whole(head, input)) }),
        // The second is a frame to skip, with which `pzstd` starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(Named { name: "zstd", decoder: zstd::Decoder::with_buffer(whole(head, input))? })
        }
        _ => return Ok((head, input)),
    };
    Ok((read_head(&mut content)?, content))
}

/// The first few bytes, but none past the end of a short first line, for which a pipe could keep us waiting.
fn read_head(input: &mut Input) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while head.len() < HEAD_BYTES && !matches!(head[..], [_, .., b'\n']) {
        if input.take(1).read_to_end(&mut head)? == 0 {
            break;
        }
    }
    Ok(head)
}

/// Says of an error which compression it is about.
struct Named<D> {
    name: &'static str,
    decoder: D,
}

impl<D: Read> Read for Named<D> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(out).map_err(|error| {
            let is_damage =
                matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData)
                    || error.kind() == ErrorKind::Other && self.name == "zstd";
            if !is_damage {
                return error;
            }
            io::Error::other(format!("the {} data is cut short or damaged ({error}); fetch the file again", self.name))
        })
    }
}
