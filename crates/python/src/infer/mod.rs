//! Declares a stream that the rules do not, from its data.
//!
//! A file is inferred as `epzilla infer` does it. Arrow data and dicts have names and types already, and keep them. Only
//! the time column is left to find.

mod columns;
mod mentions;
mod time;

use std::path::Path;

use columns::Guess;
use epzilla_formats::infer::statement::{declaration, watermark};
use epzilla_formats::infer::{self, Sketch, infer};
use epzilla_sql::is_plain_name;
pub use mentions::Mentions;
use pyo3::prelude::*;

use crate::data::{self, Content, Data};
use crate::error::{self, bad_input};
use crate::watch::Watch;

pub struct Inferred {
    pub name: String,
    pub stream: String,
    pub table: String,
    pub has_time: bool,
}

/// From all the inputs of one name, which are one at least.
pub fn declare(all: &mut [&mut Data], mentions: &Mentions, watch: &Watch) -> PyResult<Inferred> {
    let (name, sql_name) = (all[0].name.clone(), spelled(&all[0].name));
    let paths = Vec::from_iter(
        all.iter().filter_map(|it| if let Content::File(path) = &it.content { Some(&**path) } else { None }),
    );
    if let [first, others @ ..] = &paths[..] {
        let mut sketch = sketch(first, watch)?;
        for path in others {
            widen(&mut sketch, self::sketch(path, watch)?);
        }
        let names = infer::names::columns(&sketch.columns);
        let stream = declaration("STREAM", &sql_name, &sketch, &names);
        let has_time = sketch.clock.take().is_some();
        return Ok(Inferred { name, stream, table: declaration("TABLE", &sql_name, &sketch, &names), has_time });
    }
    all.iter_mut().try_for_each(|data| data.keep(watch))?;
    let mut columns = columns::of(all, watch)?;
    let time = time::choose(all, &mut columns, mentions)?;
    let mut elements = Vec::from_iter(columns.iter().map(Guess::definition));
    let options = crate::union::options(all, columns.iter().map(|column| &column.path[0]));
    let statement =
        |kind, elements: &[String]| format!("CREATE {kind} {sql_name} (\n  {}\n){options};\n", elements.join(",\n  "));
    let table = statement("TABLE", &elements);
    if let Some(time) = time {
        let column = spelled(&columns[time].name);
        let probe = statement("STREAM", &[elements[time].clone(), watermark(&column, 0)]);
        elements.push(watermark(&column, time::disorder(all, probe, watch)?));
    }
    Ok(Inferred { name, stream: statement("STREAM", &elements), table, has_time: time.is_some() })
}

fn spelled(name: &str) -> String {
    if is_plain_name(name) { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

fn sketch(path: &Path, watch: &Watch) -> PyResult<Sketch> {
    let (file, size) = data::open(path)?;
    let sketch = infer(Box::new(watch.meter(Some(size)).reading(file)));
    let sketch = sketch.map_err(|cause| bad_input(format_args!("cannot read {}: {cause}", path.display())))?;
    error::warn(sketch.doubts.iter().map(|doubt| format!("{}: {doubt}", path.display())))?;
    Ok(sketch)
}

/// The first file decides which column is the time, and how values are read. The others may need more columns, wider types, or a longer delay.
fn widen(sketch: &mut Sketch, other: Sketch) {
    crate::union::add_file(sketch, &other);
    if let (Some(clock), Some(other)) = (&mut sketch.clock, other.clock) {
        clock.disorder = clock.disorder.max(other.disorder);
    }
}
