//! A request's parameters. An unknown one is an error, so that a misspelt `dry_run` changes nothing.

use std::fmt::Display;
use std::str::FromStr;

use axum::http::Uri;
use epzilla_model::{Time, words};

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
        Ok(self.each(name, str::parse)?.pop())
    }

    pub fn each<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, Problem> {
        self.all(name)
            .map(|text| parse(text).map_err(|cause| Problem::bad(format!("the parameter `{name}`: {cause}"))))
            .collect()
    }

    /// A time, or a span before `now`.
    pub fn moment(&self, name: &str, now: Time) -> Result<Option<Time>, Problem> {
        Ok(self.each(name, |text| words::moment(text, now))?.pop())
    }

    pub fn limit(&self, usual: usize, most: usize) -> Result<usize, Problem> {
        let limit = Some(self.get("limit")?.unwrap_or(usual)).filter(|limit| (1..=most).contains(limit));
        limit.ok_or_else(|| Problem::bad(format!("the parameter `limit` goes from 1 to {most}")))
    }

    /// `true` for the second of two words.
    pub fn choice(&self, name: &str, words: [&str; 2]) -> Result<Option<bool>, Problem> {
        let place = |text: &str| words.iter().position(|word| word.eq_ignore_ascii_case(text));
        Ok(self
            .each(name, |text| place(text).map(|place| place == 1).ok_or(format!("give {}", words.join(" or "))))?
            .pop())
    }

    pub fn flag(&self, name: &str) -> Result<bool, Problem> {
        match self.all(name).last() {
            None | Some("false" | "0") => Ok(false),
            Some("true" | "1" | "") => Ok(true),
            Some(_) => Err(Problem::bad(format!("the parameter `{name}` is true or false"))),
        }
    }
}
