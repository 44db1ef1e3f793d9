//! An input's bytes without their wrapping: decompressed, as unchecked UTF-8 without a byte-order mark, and with lines
//! that end in LF.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use epzilla_model::Schema;
use epzilla_model::read::has_nul_at_start;
use memchr::{memchr, memchr2};

use super::compression::{self, Input};
use super::{BLOCK_BYTES, ReadError, encoding, parquet};

/// How much the detector of `infer` sees, from the first byte that is not ASCII.
const SAMPLE_BYTES: usize = 256 << 10;
const FOREIGN: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a zip archive or a workbook (.xlsx, .ods); unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook (.xls); save the sheet as CSV"),
    (b"Obj\x01", "an Avro file; export it as CSV or JSON Lines"),
    (b"%PDF-", "a PDF document; export the data as CSV or JSON Lines"),
    (b"\xfd7zXZ", "compressed with xz; pipe it through `xz -dc`"),
    (b"BZh91", "compressed with bzip2; pipe it through `bzip2 -dc`"),
    (b"\xff\xfe\0\0", "UTF-32 text; save it as UTF-8"),
    (b"\0\0\xfe\xff", "UTF-32 text; save it as UTF-8"),
];

pub(super) struct Source {
    input: BufReader<Input>,
    pub encoding: &'static Encoding,
    /// Without one, the bytes pass as they are.
    decoder: Option<Decoder>,
    line_ends: LineEnds,
    ended: bool,
    pub basis: Basis,
    /// Each line is then one of its rows, as JSON.
    pub is_parquet: bool,
    pub parquet_types: Vec<parquet::Typed>,
}

/// Why a source has its encoding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Basis {
    Mark,
    /// The option, or its default.
    Declaration,
    /// Only ASCII has come so far. The detector is asked as soon as anything else does.
    Undetected,
    Detected,
}

/// The first line end tells whether a CR alone ends lines. If not, the bytes stay as they are, since a quoted cell may
/// hold a CR.
#[derive(Clone, Copy)]
enum LineEnds {
    Unknown,
    /// The first was a CR, which has been passed on as an LF so that a pipe need not wait for the next byte.
    AfterFirstCr,
    /// With or without a CR before it.
    Lf,
    Cr {
        just_seen: bool,
    },
}

impl Source {
    /// Takes the bytes as they are, whatever they start with.
    pub fn plain(input: Input) -> Self {
        let input = BufReader::with_capacity(0, input);
        Self {
            input,
            encoding: UTF_8,
            decoder: None,
            line_ends: LineEnds::Lf,
            ended: false,
            basis: Basis::Declaration,
            is_parquet: false,
            parquet_types: Vec::new(),
        }
    }

    /// `schema` is what will be read from it, if that is known.
    pub fn open(input: Input, schema: Option<&Schema>) -> Result<Self, ReadError> {
        let (mut head, input) = compression::open(input)?;
        if head.starts_with(b"PAR1\x15") {
            let lines = parquet::JsonLines::open(Cursor::new(head).chain(input), schema)?;
            return Ok(Self {
                basis: Basis::Mark,
                is_parquet: true,
                parquet_types: lines.types(),
                ..Self::plain(Box::new(lines))
            });
        }
        if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(ReadError::Unusable(format!("this is {what}")));
        }
        let (encoding, mark_bytes) = encoding::choose(&head, schema.and_then(|schema| schema.read.encoding()));
        if encoding != UTF_16LE && encoding != UTF_16BE && has_nul_at_start(&head) {
            let likely = if head[0] == 0 { "utf-16be" } else { "utf-16le" };
            return Err(ReadError::Unusable(format!(
                "this is not {} text; if it is UTF-16 without a byte-order mark, save it with one, or in its declaration set the option `encoding` to '{likely}'",
                encoding.name()
            )));
        }
        head.drain(..mark_bytes);
        let basis = if mark_bytes > 0 { Basis::Mark } else { Basis::Declaration };
        let mut source = Self { line_ends: LineEnds::Unknown, basis, ..Self::plain(input) };
        source.decode_from(head, encoding);
        Ok(source)
    }

    /// For `infer`: without a byte-order mark, a detector names the encoding.
    pub fn detecting(input: Input) -> Result<Self, ReadError> {
        let source = Self::open(input, None)?;
        Ok(if source.basis == Basis::Mark { source } else { Self { basis: Basis::Undetected, ..source } })
    }

    /// Puts `unread` back before the input, and decodes from there on.
    fn decode_from(&mut self, unread: Vec<u8>, encoding: &'static Encoding) {
        (self.encoding, self.decoder) = (encoding, encoding::decoder(encoding));
        // Only a decoder needs a buffer between the input and the window, so none is lost here.
        let buffer_bytes = if self.decoder.is_some() { BLOCK_BYTES } else { 0 };
        let rest = std::mem::replace(self.input.get_mut(), Box::new(io::empty()));
        self.input = BufReader::with_capacity(buffer_bytes, Box::new(Cursor::new(unread).chain(rest)));
    }

    /// `unread` holds the first byte that is not ASCII. All that came before reads alike in any encoding that it names.
    fn detect(&mut self, mut unread: Vec<u8>) -> io::Result<()> {
        let is_whole = self.input.by_ref().take(SAMPLE_BYTES as u64).read_to_end(&mut unread)? < SAMPLE_BYTES;
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&unread, is_whole);
        // One damaged byte rules UTF-8 out for the detector, and its next best would garble every sound record.
        let encoding =
            if encoding::is_mostly_utf_8(&unread) { UTF_8 } else { detector.guess(None, Utf8Detection::Allow) };
        self.basis = Basis::Detected;
        self.decode_from(unread, encoding);
        Ok(())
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
            let len = self.input.read(out)?;
            self.ended = len == 0;
            if self.basis == Basis::Undetected && !out[..len].is_ascii() {
                return self.detect(out[..len].to_vec()).map(|()| 0);
            }
            return Ok(len);
        };
        let bytes = self.input.fill_buf()?;
        self.ended = bytes.is_empty();
        let (read, written) = encoding::convert(decoder, bytes, out, self.ended);
        self.input.consume(read);
        Ok(written)
    }

    /// Gives the new length.
    fn end_lines_with_lf(&mut self, bytes: &mut [u8]) -> usize {
        match (self.line_ends, bytes.first()) {
            (LineEnds::Unknown, _) => {
                let Some(at) = memchr2(b'\r', b'\n', bytes) else { return bytes.len() };
                self.line_ends = if bytes[at] == b'\n' { LineEnds::Lf } else { LineEnds::AfterFirstCr };
                bytes[at] = b'\n';
                return at + 1 + self.end_lines_with_lf(&mut bytes[at + 1..]);
            }
            (LineEnds::AfterFirstCr, Some(b'\n')) => {
                self.line_ends = LineEnds::Lf;
                bytes.copy_within(1.., 0);
                return bytes.len() - 1;
            }
            (LineEnds::AfterFirstCr, Some(_)) => self.line_ends = LineEnds::Cr { just_seen: false },
            _ => {}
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
