//! What the words of the rules suggest about their inputs. They cannot be planned yet, so this only orders guesses.

use std::collections::{HashMap, HashSet};

use epzilla_model::Name;
use epzilla_sql::Source;

#[derive(Default)]
pub struct Mentions {
    /// The words that closely follow an `ORDER` or a function for windows.
    times: HashSet<Name>,
    /// For each word that follows a `FROM`, or a function there, the number of the first such word.
    sources: HashMap<Name, usize>,
}

impl Mentions {
    pub fn of<'a>(sources: impl IntoIterator<Item = &'a Source>) -> Self {
        const WINDOWS: [&str; 4] = ["tumble", "hop", "cumulate", "session"];
        /// As far as `ts` is in `TUMBLE(TABLE s, DESCRIPTOR(ts)`.
        const CLOSE: usize = 4;
        let (mut mentions, mut before, mut close) = (Self::default(), "", 0);
        let lines = sources.into_iter().flat_map(|source| source.text.lines());
        let code = lines.map(|line| line.split_once("--").map_or(line, |(code, _)| code));
        for word in code.flat_map(words) {
            let follows = |keywords: &[&str]| keywords.iter().any(|keyword| before.eq_ignore_ascii_case(keyword));
            if follows(&["from", "table"]) || follows(&WINDOWS) {
                let nth = mentions.sources.len();
                mentions.sources.entry(word.into()).or_insert(nth);
            }
            if follows(&["order"]) || follows(&WINDOWS) {
                close = CLOSE;
            }
            if close > 0 {
                mentions.times.insert(word.into());
                close -= 1;
            }
            before = word;
        }
        mentions
    }

    pub fn orders_by(&self, column: &str) -> bool {
        words(column).all(|word| self.times.contains(&Name::new(word)))
    }

    /// Low for what the first queries start from, and highest for what is only joined.
    pub fn rank(&self, input: &str) -> usize {
        words(input).next().and_then(|word| self.sources.get(&Name::new(word)).copied()).unwrap_or(usize::MAX)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
