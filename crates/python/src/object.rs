//! Between Python's objects and the engine's values.

use std::borrow::Cow;

use epzilla_formats::MAX_NESTING;
use epzilla_model::{DAY, Date, Interval, Micros, SECOND, Time, Value};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyFloat, PyInt, PyList, PyString, PyType, PyTzInfo,
};
use pyo3::{IntoPyObjectExt, intern};
use rust_decimal::Decimal;

use crate::cell::Cell;

fn decimal_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "decimal", "Decimal")
}

/// `depth` is how many lists and dicts it lies in.
pub fn to_cell(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Cell<'static>> {
    static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    Ok(if let Ok(text) = object.cast_exact::<PyString>() {
        Cell::Text(owned(text))
    } else if let Ok(number) = object.cast::<PyFloat>() {
        Cell::double(number.value())
    } else if let Ok(truth) = object.cast::<PyBool>() {
        Cell::Value(Value::Boolean(truth.is_true()))
    } else if object.is_exact_instance_of::<PyInt>() {
        match object.extract() {
            Ok(number) => Cell::Value(Value::BigInt(number)),
            Err(_) => number_cell(object)?,
        }
    } else if object.is_none() {
        Cell::NULL
    } else if depth > MAX_NESTING {
        return Err(PyValueError::new_err(format!("a record is nested deeper than the limit of {MAX_NESTING} levels")));
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let member = |(key, value): (Bound<'_, PyAny>, _)| Ok((owned(&key.str()?), to_cell(&value, depth + 1)?));
        Cell::Object(dict.iter().map(member).collect::<PyResult<_>>()?)
    } else if let Ok(list) = object.cast::<PyList>() {
        Cell::List(list.iter().map(|element| to_cell(&element, depth + 1)).collect::<PyResult<_>>()?)
    } else if object.is_instance_of::<PyDateTime>() {
        time_cell(object)?
    } else if object.is_instance_of::<PyDate>() {
        const ORDINAL_OF_1970: i32 = 719_163;
        let ordinal: i32 = object.call_method0(intern!(py, "toordinal"))?.extract()?;
        Cell::Value(Value::Date(Date(ordinal - ORDINAL_OF_1970)))
    } else if object.is_instance_of::<PyDelta>() {
        Cell::Value(Value::Interval(Interval::of(to_micros(object)?)))
    } else if object.is_instance(decimal_class(py)?)? && object.call_method0("is_finite")?.is_truthy()? {
        number_cell(object)?
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Cell::Text(Cell::bytes(bytes.as_bytes()).into_owned().into())
    } else {
        to_cell(&PLAIN.import(py, "epzilla._inputs", "plain")?.call1((object,))?, depth + 1)?
    })
}

fn owned(text: &Bound<'_, PyString>) -> Cow<'static, str> {
    text.to_string_lossy().into_owned().into()
}

fn number_cell(number: &Bound<'_, PyAny>) -> PyResult<Cell<'static>> {
    let digits = number.str()?.to_string();
    let exact = Decimal::from_str_exact(&digits).or_else(|_| Decimal::from_scientific(&digits));
    Ok(exact.map_or(Cell::Digits(digits), |number| Cell::Value(Value::Decimal(number))))
}

fn time_cell(time: &Bound<'_, PyAny>) -> PyResult<Cell<'static>> {
    static EPOCHS: PyOnceLock<[Py<PyDateTime>; 2]> = PyOnceLock::new();
    let py = time.py();
    // pandas' NaT is a datetime too.
    if !time.is_exact_instance_of::<PyDateTime>() && time.ne(time)? {
        return Ok(Cell::NULL);
    }
    let [naive, aware] = EPOCHS.get_or_try_init(py, || {
        let epoch = |zone| PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, zone).map(Bound::unbind);
        PyResult::Ok([epoch(None)?, epoch(Some(&PyTzInfo::utc(py)?.to_owned()))?])
    })?;
    Ok(if time.call_method0(intern!(py, "utcoffset"))?.is_none() {
        Cell::Clock(Time(to_micros(&time.sub(naive)?)?))
    } else {
        Cell::Value(Value::Timestamp(Time(to_micros(&time.sub(aware)?)?)))
    })
}

/// Of a `timedelta`.
fn to_micros(span: &Bound<'_, PyAny>) -> PyResult<Micros> {
    let (py, part) = (span.py(), |name| span.getattr(name)?.extract::<i64>());
    let within_day = part(intern!(py, "seconds"))? * SECOND + part(intern!(py, "microseconds"))?;
    Ok(part(intern!(py, "days"))?.saturating_mul(DAY).saturating_add(within_day))
}

/// A time or date outside the years 1 to 9999, which only an expression can give, is text.
pub fn of_value<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    let is_in_range = |time| (Time::EARLIEST..=Time::LATEST).contains(&time);
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Boolean(truth) => truth.into_bound_py_any(py),
        Value::BigInt(number) => number.into_bound_py_any(py),
        Value::Double(number) => number.into_bound_py_any(py),
        Value::Decimal(number) => decimal_class(py)?.call1((number.to_string(),)),
        Value::Varchar(text) => text.as_str().into_bound_py_any(py),
        Value::Timestamp(time) if is_in_range(*time) => {
            let ((year, month, day), micros) = (time.date().civil(), time.0.rem_euclid(DAY));
            let (seconds, utc) = (micros / SECOND, PyTzInfo::utc(py)?);
            let [hour, minute, second] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| part as u8);
            let fraction = (micros % SECOND) as u32;
            Ok(PyDateTime::new(py, year, month, day, hour, minute, second, fraction, Some(&utc))?.into_any())
        }
        Value::Date(date) if is_in_range(date.start()) => {
            let (year, month, day) = date.civil();
            Ok(PyDate::new(py, year, month, day)?.into_any())
        }
        Value::Interval(interval) => {
            let micros = length(*interval);
            let (days, seconds) = ((micros / DAY) as i32, (micros % DAY / SECOND) as i32);
            Ok(PyDelta::new(py, days, seconds, (micros % SECOND) as i32, true)?.into_any())
        }
        Value::Array(elements) => {
            elements.iter().map(|element| of_value(py, element)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Timestamp(_) | Value::Date(_) | Value::Inet(_) => value.to_string().into_bound_py_any(py),
    }
}

/// With a month as 30 days, since neither `timedelta` nor pandas has months.
pub fn length(interval: Interval) -> Micros {
    interval.nominal().clamp(Micros::MIN.into(), Micros::MAX.into()) as Micros
}
