//! An input's bytes without their wrapping: unzipped, in UTF-8, without a byte-order mark, and with lines that end in LF.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use encoding_rs::{Decoder, Encoding, UTF_16BE, UTF_16LE};
use flate2::bufread::MultiGzDecoder;
use memchr::{memchr, memchr2};

use super::{BLOCK_BYTES, ReadError};

type Input = Box<dyn Read + Send>;

const HEAD_BYTES: usize = 5;
const UTF_8_MARK: &[u8] = b"\xef\xbb\xbf";
const FOREIGN: [(&[u8], &str); 10] = [
    (b"PK\x03\x04", "a zip archive or a workbook (.xlsx, .ods); unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook (.xls); save the sheet as CSV"),
    (b"PAR1\x15", "a Parquet file; export it as CSV or JSON Lines"),
    (b"Obj\x01", "an Avro file; export it as CSV or JSON Lines"),
    (b"%PDF-", "a PDF document; export the data as CSV or JSON Lines"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; pipe it through `zstd -dc`"),
    (b"\xfd7zXZ", "compressed with xz; pipe it through `xz -dc`"),
    (b"BZh91", "compressed with bzip2; pipe it through `bzip2 -dc`"),
    (b"\xff\xfe\0\0", "UTF-32 text; save it as UTF-8"),
    (b"\0\0\xfe\xff", "UTF-32 text; save it as UTF-8"),
];

pub(super) struct Source {
    input: BufReader<Input>,
    /// Without one, the bytes pass as they are, and the window mends those that are not UTF-8.
    decoder: Option<Decoder>,
    line_ends: LineEnds,
    ended: bool,
    /// The encoding, once some bytes were not valid in it.
    pub violated: Option<&'static Encoding>,
}

/// The first line end tells whether a CR ends lines.
#[derive(Clone, Copy)]
enum LineEnds {
    Unknown,
    Lf,
    Cr { just_seen: bool },
}

impl Source {
    /// Takes the bytes as they are, whatever they start with.
    pub fn plain(input: Input) -> Self {
        let input = BufReader::with_capacity(0, input);
        Self { input, decoder: None, line_ends: LineEnds::Lf, ended: false, violated: None }
    }

    pub fn open(mut input: Input, declared: Option<&'static Encoding>) -> Result<Self, ReadError> {
        let mut head = read_head(&mut input)?;
        if head.starts_with(b"\x1f\x8b") {
            let zipped = BufReader::with_capacity(BLOCK_BYTES, Cursor::new(head).chain(input));
            input = Box::new(Unzipped(MultiGzDecoder::new(zipped)));
            head = read_head(&mut input)?;
        }
        if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(ReadError::Unusable(format!("this is {what}")));
        }
        let encoding = match head[..] {
            _ if head.starts_with(UTF_8_MARK) => {
                head.drain(..UTF_8_MARK.len());
                None
            }
            [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => Some(UTF_16LE),
            [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => Some(UTF_16BE),
            _ => declared,
        };
        // Only a decoder needs a buffer between the input and the window.
        let buffer_bytes = if encoding.is_some() { BLOCK_BYTES } else { 0 };
        Ok(Self {
            input: BufReader::with_capacity(buffer_bytes, Box::new(Cursor::new(head).chain(input))),
            decoder: encoding.map(Encoding::new_decoder),
            line_ends: LineEnds::Unknown,
            ended: false,
            violated: None,
        })
    }

    /// Waits for at least one byte, and gives 0 only at the end. `out` has room for several characters.
    pub fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !self.ended {
            let len = match self.read_utf_8(out) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                len => len?,
            };
            let len = self.end_lines_with_lf(&mut out[..len]);
            if len > 0 {
                return Ok(len);
            }
        }
        Ok(0)
    }

    fn read_utf_8(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Some(decoder) = &mut self.decoder else {
            return self.input.read(out).inspect(|&len| self.ended = len == 0);
        };
        let bytes = self.input.fill_buf()?;
        self.ended = bytes.is_empty();
        let (_, read, written, replaced) = decoder.decode_to_utf8(bytes, out, self.ended);
        self.input.consume(read);
        self.violated = self.violated.or(replaced.then(|| decoder.encoding()));
        Ok(written)
    }

    /// Gives the new length.
    fn end_lines_with_lf(&mut self, bytes: &mut [u8]) -> usize {
        if let LineEnds::Unknown = self.line_ends
            && let Some(at) = memchr2(b'\r', b'\n', bytes)
        {
            self.line_ends = if bytes[at] == b'\n' { LineEnds::Lf } else { LineEnds::Cr { just_seen: false } };
        }
        let LineEnds::Cr { just_seen } = &mut self.line_ends else { return bytes.len() };
        let (mut read, mut written) = (0, 0);
        while read < bytes.len() {
            read += usize::from(*just_seen && bytes[read] == b'\n');
            let cr = memchr(b'\r', &bytes[read..]);
            let len = cr.map_or(bytes.len() - read, |at| at + 1);
            bytes.copy_within(read..read + len, written);
            (read, written, *just_seen) = (read + len, written + len, cr.is_some());
            if *just_seen {
                bytes[written - 1] = b'\n';
            }
        }
        written
    }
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

/// Says of an error that it is about gzip.
struct Unzipped<R>(MultiGzDecoder<R>);

impl<R: BufRead> Read for Unzipped<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                io::Error::other(format!("the gzip data is cut short or damaged ({error}); fetch the file again"))
            }
            _ => error,
        })
    }
}
