//! The quick way through flat objects whose keys come in any order. Whatever is in doubt is left to the walk.

use std::ops::Range;

use epzilla_model::Value;
use foldhash::HashMap;

use super::paths::{Meaning, Paths};
use super::scan::{blanks, end_of_plain_text};
use super::shape::{end_of_value, push_value};
use crate::read::block::Rows;
use crate::read::field::Field;

const MOST_KEYS: usize = 1_024;

#[derive(Default)]
pub(super) struct Loose {
    /// Those of up to seven bytes, as a number with their closing quote.
    short_keys: HashMap<u64, Meaning>,
    long_keys: HashMap<Box<[u8]>, Meaning>,
}

impl Loose {
    /// Accepts the record, unless something is unusual about it.
    #[inline(never)]
    pub fn read(&mut self, paths: &Paths, fields: &[Field], rows: &mut Rows, record: &Range<usize>) -> bool {
        let fits = self.push(paths, fields, rows, record).is_some();
        if fits {
            rows.accept(record.clone())
        } else {
            rows.batch.abandon_row()
        }
        fits
    }

    #[inline(always)]
    fn push(&mut self, paths: &Paths, fields: &[Field], rows: &mut Rows, record: &Range<usize>) -> Option<()> {
        let (text, separators, row) = (rows.text, rows.separators, rows.batch.len());
        let (bytes, columns) = (text.as_bytes(), &mut rows.batch.columns[..]);
        let past = |at: usize, wanted: u8| {
            let at = if bytes.get(at) == Some(&wanted) { at } else { blanks(bytes, at) };
            (bytes.get(at) == Some(&wanted)).then_some(at + 1)
        };
        let (mut at, mut seen) = (past(record.start, b'{')?, 0);
        loop {
            let key = past(at, b'"')?;
            at = end_of_plain_text(bytes, key);
            (bytes.get(at) == Some(&b'"')).then_some(())?;
            let meaning = self.meaning(paths, text, key..at);
            at = blanks(bytes, past(at + 1, b':')?);
            at = match meaning {
                Meaning::Column(column) if columns[column].len() == row => {
                    seen += 1;
                    push_value(
                        &fields[column],
                        fields[column].quick,
                        &mut columns[column],
                        text,
                        at,
                        separators,
                        record.end,
                    )?
                }
                Meaning::Nothing => end_of_value(bytes, at, record.end)?,
                Meaning::Column(_) | Meaning::More => return None,
            };
            match past(at, b',') {
                Some(next) if next < record.end => at = next,
                _ => break,
            }
        }
        (past(at, b'}')? == record.end && seen > 0).then_some(())?;
        if seen < fields.len() {
            for (field, column) in fields.iter().zip(columns).filter(|(_, column)| column.len() == row) {
                (!field.def.not_null).then(|| column.push(Value::Null))?;
            }
        }
        Some(())
    }

    #[inline(always)]
    fn meaning(&mut self, paths: &Paths, text: &str, key: Range<usize>) -> Meaning {
        let word = text.as_bytes()[key.start..].first_chunk().filter(|_| key.len() < size_of::<u64>());
        let short = word.map(|word| u64::from_le_bytes(*word) & u64::MAX >> (56 - 8 * key.len()));
        let known = match short {
            Some(short) => self.short_keys.get(&short),
            None => self.long_keys.get(&text.as_bytes()[key.clone()]),
        };
        known.copied().unwrap_or_else(|| self.learn(paths, &text[key], short))
    }

    #[cold]
    fn learn(&mut self, paths: &Paths, key: &str, short: Option<u64>) -> Meaning {
        let meaning = paths.meaning(key);
        match short {
            _ if self.short_keys.len() + self.long_keys.len() >= MOST_KEYS => None,
            Some(short) => self.short_keys.insert(short, meaning),
            None => self.long_keys.insert(key.as_bytes().into(), meaning),
        };
        meaning
    }
}
