//! How two numbers vary together.

use epzilla_model::Value;
use epzilla_sql::plan::Statistic;
use serde::{Deserialize, Serialize};

/// The sums are of products of distances from the means, which stay exact for large values that lie close together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Related {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Related {
    pub fn of(y: f64, x: f64) -> Self {
        let zero = if x.is_finite() && y.is_finite() { 0.0 } else { f64::NAN };
        Self { count: 1.0, mean_x: x, mean_y: y, xx: zero, yy: zero, xy: zero }
    }

    pub fn append(&mut self, later: &Self) {
        let (dx, dy, share) =
            (later.mean_x - self.mean_x, later.mean_y - self.mean_y, later.count / (self.count + later.count));
        let weight = self.count * share;
        self.xx += later.xx + dx * dx * weight;
        self.yy += later.yy + dy * dy * weight;
        self.xy += later.xy + dx * dy * weight;
        self.mean_x += dx * share;
        self.mean_y += dy * share;
        self.count += later.count;
    }

    /// As in PostgreSQL, NULL where it would divide by zero.
    pub fn result(&self, statistic: Statistic) -> Value {
        let Self { count, mean_x, mean_y, xx, yy, xy } = *self;
        let over = |dividend: f64, divisor: f64| (divisor != 0.0).then(|| dividend / divisor);
        let result = match statistic {
            Statistic::Correlation => over(xy, xx.sqrt() * yy.sqrt()).map(|it| it.clamp(-1.0, 1.0)),
            Statistic::SampleCovariance => over(xy, count - 1.0),
            Statistic::Covariance => over(xy, count),
            Statistic::Slope => over(xy, xx),
            Statistic::Intercept => over(xy, xx).map(|slope| mean_y - slope * mean_x),
            Statistic::Determination if xx != 0.0 && yy == 0.0 => Some(1.0),
            Statistic::Determination => over(xy * xy, xx * yy).map(|it| it.clamp(0.0, 1.0)),
        };
        result.map_or(Value::Null, Value::Double)
    }
}
