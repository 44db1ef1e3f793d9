//! Whether a polygon holds a point. Edges are straight lines in the plane, as for PostGIS's `geometry`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::str::FromStr;

use epzilla_model::read;
use wkt::Wkt;

use crate::Fault;
use crate::fault::Try;

table! {
    "point_in_polygon"(x: f64, y: f64, polygon: &str) -> Try<bool> = holds(polygon, [x, y]);
}

type Point = [f64; 2];
/// Its outline and its holes.
type Polygon = Vec<Vec<Point>>;

/// Polygons mostly are constants or come from a table, and reading one costs far more than a test.
const MOST_CACHED_BYTES: usize = 16 << 20;

thread_local! {
    /// By their texts, and with the length of all those.
    static READ: RefCell<(HashMap<String, Vec<Polygon>>, usize)> = RefCell::default();
}

fn holds(text: &str, point: Point) -> Try<bool> {
    crate::cost::spend(text.len());
    READ.with_borrow_mut(|(known, bytes)| {
        if !known.contains_key(text) {
            if *bytes > MOST_CACHED_BYTES {
                (*known, *bytes) = Default::default();
            }
            known.insert(text.into(), polygons(text)?);
            *bytes += text.len() + 256;
        }
        Ok(known[text].iter().any(|polygon| is_inside(polygon, point)))
    })
}

fn polygons(text: &str) -> Try<Vec<Polygon>> {
    let rings = |polygon: &wkt::types::Polygon<f64>| {
        polygon.rings().iter().map(|ring| ring.coords().iter().map(|corner| [corner.x, corner.y]).collect()).collect()
    };
    // A collection could nest without end.
    match Some(text).filter(|text| !text.to_ascii_uppercase().contains("COLLECTION")).map(Wkt::from_str) {
        Some(Ok(Wkt::Polygon(polygon))) => Ok(vec![rings(&polygon)]),
        Some(Ok(Wkt::MultiPolygon(all))) => Ok(all.polygons().iter().map(rings).collect()),
        _ => Err(Fault::new(format!("{} is not a polygon, as 'POLYGON((0 0, 4 0, 4 3, 0 0))' is", read::quote(text)))),
    }
}

/// A ray from the point crosses an odd number of edges. A point on an edge is not inside.
fn is_inside(polygon: &Polygon, [x, y]: Point) -> bool {
    let mut is_odd = false;
    for (&[x1, y1], &[x2, y2]) in polygon.iter().flat_map(|ring| ring.iter().zip(ring.iter().cycle().skip(1))) {
        let side = (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1);
        if side == 0.0 && (x1.min(x2)..=x1.max(x2)).contains(&x) && (y1.min(y2)..=y1.max(y2)).contains(&y) {
            return false;
        }
        is_odd ^= (y1 > y) != (y2 > y) && (side > 0.0) == (y2 > y1);
    }
    is_odd
}
