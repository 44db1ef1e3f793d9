//! Functions of angles, which are in radians unless they are places on the Earth.

use std::f64::consts::PI;
use std::ops::RangeInclusive;

use super::arithmetic::double;
use crate::Fault;
use crate::fault::Try;

const RADIANS_PER_DEGREE: f64 = PI / 180.0;
/// The mean radius that Trino uses.
const EARTH_RADIUS_KM: f64 = 6371.01;
const FINITE: RangeInclusive<f64> = f64::MIN..=f64::MAX;

table! {
    "sin"(x: f64) -> Try<f64> = within(x, FINITE, "`sin` needs a finite number").map(libm::sin);
    "cos"(x: f64) -> Try<f64> = within(x, FINITE, "`cos` needs a finite number").map(libm::cos);
    "tan"(x: f64) -> Try<f64> = within(x, FINITE, "`tan` needs a finite number").map(libm::tan);
    "cot"(x: f64) -> Try<f64> = within(x, FINITE, "`cot` needs a finite number").map(|x| 1.0 / libm::tan(x));
    "asin"(x: f64) -> Try<f64> = within(x, -1.0..=1.0, "`asin` needs a number from -1 to 1").map(libm::asin);
    "acos"(x: f64) -> Try<f64> = within(x, -1.0..=1.0, "`acos` needs a number from -1 to 1").map(libm::acos);
    "atan"(x: f64) -> f64 = libm::atan(x);
    "atan2"(y: f64, x: f64) -> f64 = libm::atan2(y, x);
    "degrees"(x: f64) -> Try<f64> = double(x / RADIANS_PER_DEGREE, [x]);
    "radians"(x: f64) -> f64 = x * RADIANS_PER_DEGREE;

    "sinh"(x: f64) -> f64 = libm::sinh(x);
    "cosh"(x: f64) -> f64 = libm::cosh(x);
    "tanh"(x: f64) -> f64 = libm::tanh(x);
    "asinh"(x: f64) -> f64 = libm::asinh(x);
    "acosh"(x: f64) -> Try<f64> = within(x, 1.0..=f64::INFINITY, "`acosh` needs at least 1").map(libm::acosh);
    "atanh"(x: f64) -> Try<f64> = within(x, -1.0..=1.0, "`atanh` needs a number from -1 to 1").map(libm::atanh);

    "great_circle_distance"(lat1: f64, lon1: f64, lat2: f64, lon2: f64) -> Try<f64> =
        Ok(EARTH_RADIUS_KM * central_angle(place(lat1, lon1)?, place(lat2, lon2)?));
}

/// NaN passes, and gives NaN.
fn within(number: f64, domain: RangeInclusive<f64>, rule: &str) -> Try<f64> {
    if number.is_nan() || domain.contains(&number) {
        Ok(number)
    } else {
        Err(Fault::new(format!("{rule}, not {number}")))
    }
}

fn place(latitude: f64, longitude: f64) -> Try<[f64; 2]> {
    let latitude = within(latitude, -90.0..=90.0, "a latitude must be from -90 to 90")?;
    let longitude = within(longitude, -180.0..=180.0, "a longitude must be from -180 to 180")?;
    Ok([latitude, longitude].map(|degrees| degrees * RADIANS_PER_DEGREE))
}

/// Vincenty's formula for a sphere, which is accurate both for near places and for opposite ones.
fn central_angle([lat1, lon1]: [f64; 2], [lat2, lon2]: [f64; 2]) -> f64 {
    let [(sin1, cos1), (sin2, cos2), (sin_gap, cos_gap)] = [lat1, lat2, lon1 - lon2].map(libm::sincos);
    let (east, north) = (cos2 * sin_gap, cos1 * sin2 - sin1 * cos2 * cos_gap);
    libm::atan2((east * east + north * north).sqrt(), sin1 * sin2 + cos1 * cos2 * cos_gap)
}
