//! The tightest loop through one field of like lines: short plain values are gathered, and enter the column together.
//!
//! It stops at the first value of another sort, and leaves that line and the later ones to `push_value`.

use epzilla_model::{Column, Time};

use super::scan;
use crate::read::field::{Field, Quick};
use crate::read::lines::{Lines, MOST};
use crate::read::number;

/// The bytes from a value's start on.
pub(super) type Window = [u8; 32];
const SHORT_TEXT: usize = 16;

/// `window` finds the value after a line's place, and says how far ahead it is. Gives the number of lines that are done.
#[inline(always)]
pub(super) fn gather<'a>(
    lines: &mut Lines,
    field: &Field,
    column: &mut Column,
    window: impl Fn(usize) -> Option<(usize, &'a Window)>,
) -> usize {
    match field.quick {
        Quick::Integer => numbers(lines, window, 0, number::short_integer, |all| column.extend_integers(all)),
        Quick::Double => numbers(lines, window, 0.0, number::short_double, |all| column.extend_doubles(all)),
        Quick::Epoch => {
            let time =
                |value: &Window| number::short_integer(value).and_then(|(count, len)| Some((field.epoch(count)?, len)));
            numbers(lines, window, Time(0), time, |all| column.extend_times(all))
        }
        Quick::Text => texts(lines, window, column),
        Quick::Nothing => 0,
    }
}

#[inline(never)]
fn numbers<'a, T: Copy>(
    lines: &mut Lines,
    window: impl Fn(usize) -> Option<(usize, &'a Window)>,
    zero: T,
    read: impl Fn(&Window) -> Option<(T, usize)>,
    extend: impl FnOnce(&[T]),
) -> usize {
    let mut values = [zero; MOST];
    let done = lines.each_while(|line, at| {
        let (ahead, bytes) = window(at)?;
        let (value, len) = read(bytes)?;
        values[line] = value;
        bytes.get(len).filter(|&&next| next != b'.' && next | 0x20 != b'e').map(|_| at + ahead + len)
    });
    extend(&values[..done]);
    done
}

#[inline(never)]
fn texts<'a>(lines: &mut Lines, window: impl Fn(usize) -> Option<(usize, &'a Window)>, column: &mut Column) -> usize {
    let (mut text, mut ends, mut end) = ([0; MOST * SHORT_TEXT], [0; MOST], 0);
    let done = lines.each_while(|line, at| {
        let (ahead, bytes) = window(at)?;
        let string = &bytes[1..][..SHORT_TEXT];
        let len = scan::end_of_plain_text(string, 0);
        (bytes[0] == b'"' && bytes.get(1 + len) == Some(&b'"')).then_some(())?;
        // A copy of a fixed size is one instruction. The next overwrites what is too much.
        text[end..][..SHORT_TEXT].copy_from_slice(string);
        end += len;
        ends[line] = end;
        Some(at + ahead + len + 2)
    });
    column.extend_texts(str::from_utf8(&text[..end]).expect("each ends before a quote"), &ends[..done]);
    done
}
