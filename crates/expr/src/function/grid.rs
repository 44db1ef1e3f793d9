//! Fixed windows: where the one starts and ends that holds a time.

use epzilla_model::{DAY, Micros, Time};
use serde::{Deserialize, Serialize};

use super::calendar::{first_of_month, floor, month_index};
use super::zone::Zone;

/// How windows lie, if not end to end from the epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grid {
    /// Each has so many calendar months, counted from a January. 0 if all have one length.
    pub months: i32,
    /// All start so much later.
    pub offset: Micros,
}

impl Grid {
    /// The most that a window of its months lasts in UTC.
    pub fn longest(self) -> Micros {
        Micros::from(self.months) * 31 * DAY
    }

    #[inline(always)]
    pub(crate) fn edge(self, time: Time, size: Micros, zone: Option<&Zone>, is_end: bool) -> Time {
        let Self { months, offset } = self;
        match zone {
            _ if months > 0 => {
                let reading = zone.map_or(time, |zone| zone.convert(time, false)).plus(-offset);
                let nth = month_index(reading.date()).div_euclid(months.into());
                let start = |nth: i64| {
                    let reading = first_of_month(nth * i64::from(months)).start().plus(offset);
                    zone.map_or(reading, |zone| zone.first_instant(reading))
                };
                // Where the clocks change at a window's edge, the reading can be of the window beside it.
                let nth = nth + i64::from(start(nth + 1) <= time) - i64::from(time < start(nth));
                start(nth + i64::from(is_end))
            }
            None => floor(time.plus(-offset), size).plus(if is_end { offset + size } else { offset }),
            Some(zone) if is_end => zone.window_end(time, size, offset),
            Some(zone) => zone.window_start(time, size, offset),
        }
    }
}
