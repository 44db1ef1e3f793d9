//! Finds the records of JSON that is not one to a line: an array, a series of objects, or an array inside documents.

use std::borrow::Cow;
use std::io;

use epzilla_model::Name;
use epzilla_model::read::{FieldPath, Step, quote};

use super::extent::{End, Extent};
use crate::read::block::{Block, Kind};
use crate::read::encoding::{as_text, complaint};
use crate::read::window::{Line, Window};
use crate::read::{MAX_RECORD_BYTES, ReadError};

/// How many of a document's keys a message lists.
const KEYS_SHOWN: usize = 20;

pub(in crate::read) struct Cutter {
    /// Where each document has its array.
    path: Option<FieldPath>,
    /// The records so far, if they and not lines are counted.
    count: Option<u64>,
    in_array: bool,
    /// The brackets of the document that are open around the array.
    enclosing: usize,
}

impl Cutter {
    /// For an input whose first value is at `start`. `None` if that shows it to be JSON Lines.
    pub fn for_values(window: &mut Window, start: usize) -> io::Result<Option<Self>> {
        let is_array = window.bytes()[start] == b'[';
        let is_lines = !is_array && is_on_its_own_line(window, start)?;
        Ok((!is_lines).then_some(Self { path: None, count: is_array.then_some(0), in_array: false, enclosing: 0 }))
    }

    pub fn for_document(window: &mut Window, path: &FieldPath) -> Result<Self, ReadError> {
        let mut cutter = Self { path: Some(path.clone()), count: Some(0), in_array: false, enclosing: 0 };
        if next_token(window)?.is_some() {
            cutter.enter(window, path)?.map_err(ReadError::Unusable)?;
        }
        Ok(cutter)
    }

    pub fn records(&self) -> Option<u64> {
        self.count
    }

    pub fn counts_records(&self) -> bool {
        self.count.is_some()
    }

    /// Adds a record to the block or passes a bracket. Gives `false` at the end of the input.
    pub fn cut(&mut self, window: &mut Window, block: &mut Block) -> io::Result<bool> {
        match (next_token(window)?, &self.path) {
            (None, _) if self.in_array || self.enclosing > 0 => self.reject_unclosed(window, block),
            (None, _) => return Ok(false),
            (Some(b']'), _) if self.in_array => {
                window.consume(1);
                self.in_array = false;
            }
            (Some(_), _) if !self.in_array && self.enclosing > 0 => {
                window.insist_on_waiting()?;
                match skip(window, Extent::inside(self.enclosing))? {
                    End::CutShort => self.reject_unclosed(window, block),
                    End::Closed | End::Broken => self.enclosing = 0,
                }
            }
            (Some(_), Some(path)) if !self.in_array => {
                window.insist_on_waiting()?;
                if let Err(problem) = self.enter(window, &path.clone())? {
                    block.mark(self.next_number(window), Kind::Reject(problem));
                }
            }
            (Some(b'['), _) if !self.in_array => {
                window.consume(1);
                self.in_array = true;
            }
            (Some(_), _) => self.cut_record(window, block)?,
        }
        Ok(true)
    }

    fn cut_record(&mut self, window: &mut Window, block: &mut Block) -> io::Result<()> {
        let end = if let Some((len, end)) = measure(window, 0)? {
            let number = self.next_number(window);
            block.take(window, len, number, Kind::Record);
            end
        } else {
            window.insist_on_waiting()?;
            block.reject_oversized(window, self.next_number(window));
            skip(window, Extent::default())?
        };
        if end == End::CutShort {
            // The record's own reject says so.
            (self.in_array, self.enclosing) = (false, 0);
        }
        Ok(())
    }

    fn reject_unclosed(&mut self, window: &Window, block: &mut Block) {
        (self.in_array, self.enclosing) = (false, 0);
        let problem = "the input ends before the JSON is closed, so records may be missing; fetch the file again";
        block.mark(self.next_number(window), Kind::Reject(problem.into()));
    }

    fn next_number(&mut self, window: &Window) -> u64 {
        self.count = self.count.map(|count| count + 1);
        self.count.unwrap_or(window.line_number())
    }

    /// Goes from the start of a document to just inside its array, or tells why not.
    fn enter(&mut self, window: &mut Window, path: &FieldPath) -> io::Result<Result<(), String>> {
        let problem = |what: String| {
            Ok(Err(format!("records = {}, but {what}; correct or remove the option", quote(path.as_str()))))
        };
        for step in path.steps() {
            let (opener, kind) = if let Step::Key(_) = step { (b'{', "object") } else { (b'[', "array") };
            if !open(window, opener)? {
                return problem(format!("that leads through something other than a JSON {kind}"));
            }
            self.enclosing += 1;
            if let Err(lack) = find_member(window, step)? {
                return problem(lack);
            }
        }
        self.in_array = open(window, b'[')?;
        if self.in_array { Ok(Ok(())) } else { problem("what is there is not an array".into()) }
    }
}

/// A first record that is broken tells nothing, unless it is laid out over lines.
fn is_on_its_own_line(window: &mut Window, start: usize) -> io::Result<bool> {
    Ok(match measure(window, start)? {
        Some((end, End::Closed)) => {
            !window.bytes()[start..end].contains(&b'\n')
                && !matches!(window.find(end, |byte| !b" \t,".contains(&byte))?, Some((_, b'{')))
        }
        Some(_) => !matches!(window.find(start + 1, |byte| byte != b' ')?, Some((_, b'\r' | b'\n'))),
        None => false,
    })
}

/// Consumes the opening bracket, or else the start of whatever stands in its place.
fn open(window: &mut Window, opener: u8) -> io::Result<bool> {
    let token = next_token(window)?;
    if token == Some(opener) {
        window.consume(1);
    } else if token.is_some() {
        skip(window, Extent::default())?;
    }
    Ok(token == Some(opener))
}

/// Goes from just inside an object or array to the value of a member.
fn find_member(window: &mut Window, step: &Step) -> io::Result<Result<(), String>> {
    let (mut keys, mut has_invalid_key) = (Vec::new(), false);
    for index in 0.. {
        if matches!(next_token(window)?, None | Some(b'}' | b']')) {
            break;
        }
        let found = match step {
            Step::Index(wanted) => index == *wanted,
            Step::Each => false,
            Step::Key(wanted) => {
                let Some((len, _)) = measure(window, 0)? else { break };
                let written = as_text(&window.bytes()[..len]);
                has_invalid_key |= matches!(written, Cow::Owned(_));
                let Ok(key) = serde_json::from_str::<String>(&written) else { break };
                window.consume(len);
                if next_token(window)? != Some(b':') {
                    break;
                }
                window.consume(1);
                keys.extend((index < KEYS_SHOWN).then(|| quote(&key)));
                Name::new(wanted).is(&key)
            }
        };
        if found {
            return Ok(Ok(()));
        }
        next_token(window)?;
        skip(window, Extent::default())?;
    }
    Ok(Err(match step {
        Step::Key(_) if has_invalid_key => complaint("a key of the document", window.source().encoding),
        Step::Key(key) => format!("the document has no key {} among [{}]", quote(key), keys.join(", ")),
        Step::Each => "`[*]` cannot lead to the records".into(),
        Step::Index(index) => format!("the array there has no element {index}"),
    }))
}

/// Consumes blanks, commas and comment lines, and gives the byte after them.
fn next_token(window: &mut Window) -> io::Result<Option<u8>> {
    loop {
        window.consume(window.bytes().iter().take_while(|&&byte| byte <= b' ' || byte == b',').count());
        match window.bytes().first().copied() {
            None if window.fill()? => {}
            Some(b'#' | b'/' | b'`' | 0xef) => {
                window.find(2, |_| true)?;
                if window.bytes().starts_with("\u{feff}".as_bytes()) {
                    window.consume(3);
                } else if super::is_comment(window.bytes())
                    && let Line::Until(end) = window.line(0)?
                {
                    window.consume(end);
                } else {
                    return Ok(window.bytes().first().copied());
                }
            }
            token => return Ok(token),
        }
    }
}

/// Where the value at `at` ends, unless that is beyond the size of a record.
fn measure(window: &mut Window, mut at: usize) -> io::Result<Option<(usize, End)>> {
    let mut extent = Extent::default();
    loop {
        let bytes = &window.bytes()[..window.bytes().len().min(MAX_RECORD_BYTES)];
        if let Some((len, end)) = extent.feed(&bytes[at..]) {
            return Ok(Some((at + len, end)));
        }
        at = bytes.len();
        if at == MAX_RECORD_BYTES {
            return Ok(None);
        } else if !window.fill()? {
            return Ok(Some((at, End::CutShort)));
        }
    }
}

/// Consumes a value of any size.
fn skip(window: &mut Window, mut extent: Extent) -> io::Result<End> {
    loop {
        if let Some((len, end)) = extent.feed(window.bytes()) {
            window.consume(len);
            return Ok(end);
        }
        window.consume(window.bytes().len());
        if !window.fill()? {
            return Ok(End::CutShort);
        }
    }
}
