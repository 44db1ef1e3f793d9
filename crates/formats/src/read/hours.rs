//! Reads times such as `2026-03-01T08:15:00.250Z` quickly, since most lie in the same hour as the one before.

use epzilla_model::read::TimeReader;
use epzilla_model::{HOUR, MINUTE, Micros, SECOND, Time};

/// Enough for nine places, an offset, and a word that is read past either.
const WINDOW: usize = 40;
const MINUTES_AT: usize = "2026-03-01T08:".len();
const FRACTION_AT: usize = "2026-03-01T08:15:00".len();

/// How an hour was written, and when it starts.
#[derive(Clone, Default)]
pub(super) struct Hour(Option<(Spelling, Time)>);

/// What stands before the minutes, and what after the seconds.
type Spelling = ([u8; MINUTES_AT], u64);

impl Hour {
    /// What `times` makes of so many bytes of the text from `at` on, if they are a time in this form.
    #[inline(always)]
    pub fn read(&mut self, times: &TimeReader, text: &str, at: usize, len: usize) -> Option<Time> {
        let (spelling, within) = take_apart(text.as_bytes().get(at..)?.first_chunk()?, len)?;
        match self.0 {
            Some((known, start)) if known == spelling => Some(Time(start.0 + within)),
            _ => self.learn(times, &text[at..][..len], spelling, within),
        }
    }

    #[inline(never)]
    fn learn(&mut self, times: &TimeReader, text: &str, spelling: Spelling, within: Micros) -> Option<Time> {
        let time = times.time(text).ok()?;
        let start = time.plus(-within);
        if times.keeps_offset(text) && start >= Time::EARLIEST && start.plus(HOUR) <= Time::LATEST {
            self.0 = Some((spelling, start));
        }
        Some(time)
    }
}

/// With the time since the full hour.
#[inline(always)]
fn take_apart(text: &[u8; WINDOW], len: usize) -> Option<(Spelling, Micros)> {
    let below_sixty = |at: usize| {
        let [tens, ones] = [text[at], text[at + 1]].map(|digit| Micros::from(digit.wrapping_sub(b'0')));
        (tens < 6 && ones < 10).then_some(10 * tens + ones)
    };
    let word = |at: usize| text.get(at..)?.first_chunk().copied();
    let mut within = below_sixty(MINUTES_AT)? * MINUTE + below_sixty(MINUTES_AT + 3)? * SECOND;
    let mut end = FRACTION_AT;
    if text[end] == b'.' {
        let (digits, places) = leading_digits(word(end + 1)?);
        let hundredths_of_micros = digits * [0, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1][places];
        within += hundredths_of_micros as Micros / 100;
        end += usize::from(places > 0) + places + usize::from(places == 8 && text[end + 9].is_ascii_digit());
    }
    let zone_len = len.checked_sub(end).filter(|&it| it < 8 && text[MINUTES_AT + 2] == b':')?;
    if zone_len > 0 && !matches!(text[end], b'Z' | b'z' | b'+' | b'-' | b' ') {
        return None;
    }
    let zone = u64::from_le_bytes(word(end)?) & !(u64::MAX << (8 * zone_len)) | (zone_len as u64) << 56;
    Some(((*text.first_chunk()?, zone), within))
}

/// The value and the number of the digits with which these bytes start.
#[inline(always)]
fn leading_digits(bytes: [u8; 8]) -> (u64, usize) {
    let ones = u64::from_le_bytes(bytes) ^ 0x3030_3030_3030_3030;
    let others = (ones | ones.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080;
    let len = others.trailing_zeros() as usize / 8;
    (join(ones.unbounded_shl(64 - 8 * len as u32)), len)
}

/// Joins a word of digits, the first in its lowest byte, into numbers of two, four and then eight digits.
#[inline(always)]
fn join(ones: u64) -> u64 {
    let twos = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

#[cfg(test)]
mod tests {
    use epzilla_model::read::zone;

    use super::*;

    #[test]
    fn a_time_owes_nothing_to_the_one_before() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pick = |choices: &'static str| random.choice(Vec::from_iter(choices.split('|'))).unwrap();
        for home in [None, Some("Australia/Lord_Howe")] {
            let times = TimeReader { format: None, zone: home.map(|name| zone(name).unwrap()) };
            let (mut hour, mut read) = (Hour::default(), 0);
            for _ in 0..2_000 {
                let start =
                    pick("2026-10-04T02:|2026-04-05 01:|2026-03-01T24:|0001-01-01T00:|9999-12-31T23:|1 Mar 2026 08:");
                let end = pick("||Z|+01:00|-0030|+00:30| PM| CET|7|.5|,5Z|1Z");
                for _ in 0..10 {
                    let fraction = pick("|||.|.5|.250|.000001|.1234567|.12345678|.123456789|.1234567891|,5");
                    let text = [start, pick("00|29|30|59|60"), ":", pick("00|00|59|60"), fraction, end].concat();
                    let found = hour.read(&times, &format!("{text}{}", pick("\"|1").repeat(WINDOW)), 0, text.len());
                    assert!(found.is_none() || found == times.time(&text).ok(), "{text}");
                    read += usize::from(found.is_some());
                }
            }
            assert!(read > 3_000, "{read}");
        }
    }
}
