//! Tests of scalar expressions, through the builders that the SQL front end calls.

mod notation;
mod planning;
mod properties;
mod values;
