//! Rows of cells as aligned text.

use epzilla_formats::write::printable;
use unicode_width::UnicodeWidthStr;

/// A heading that starts with this stands over numbers, which are aligned on the right.
const NUMBERS: char = '>';

/// No lines at all if there are no rows.
pub fn lines<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let mut grid = vec![headings.map(|heading| heading.trim_start_matches(NUMBERS).to_owned())];
    grid.extend(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    if grid.len() == 1 {
        return Vec::new();
    }
    let widths: [usize; N] = std::array::from_fn(|nth| grid.iter().map(|row| row[nth].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(headings).map(|((cell, width), heading)| {
            let padding = " ".repeat(width - cell.width());
            if heading.starts_with(NUMBERS) { padding + cell } else { cell.clone() + &padding }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    grid.iter().map(line).collect()
}
