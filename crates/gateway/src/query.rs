//! A request's parameters. An unknown one is an error, so that a misspelt `dry_run` changes nothing.

use std::fmt::Display;
use std::str::FromStr;

use axum::http::Uri;

use crate::problem::Problem;

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(uri: &Uri, known: &[&str]) -> Result<Self, Problem> {
        let pairs: Vec<(String, String)> =
            form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        match pairs.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) => {
                Err(Problem::bad(format!("there is no parameter `{name}`; this route takes [{}]", known.join(", "))))
            }
            None => Ok(Self(pairs)),
        }
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Problem> {
        self.all(name)
            .last()
            .map(str::parse)
            .transpose()
            .map_err(|cause| Problem::bad(format!("the parameter `{name}`: {cause}")))
    }

    pub fn flag(&self, name: &str) -> Result<bool, Problem> {
        match self.all(name).last() {
            None | Some("false" | "0") => Ok(false),
            Some("true" | "1" | "") => Ok(true),
            Some(_) => Err(Problem::bad(format!("the parameter `{name}` is true or false"))),
        }
    }
}
