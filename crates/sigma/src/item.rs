//! One line of a selection, such as `CommandLine|contains|all: [a, b]`, as a condition.

use rsigma_parser::Modifier::{self, *};
use rsigma_parser::{DetectionItem, SigmaString, SigmaValue};

use crate::form::Form;
use crate::logic::Logic;
use crate::pattern::Pattern;
use crate::sql::quote;
use crate::{Outcome, regex};

const MOST_EXPANSIONS: usize = 100_000;
const PLACES: [Modifier; 3] = [Contains, StartsWith, EndsWith];
const ENCODINGS: [Modifier; 5] = [Base64, Base64Offset, Wide, Utf16be, Utf16];
const FLAGS: [(Modifier, &str); 3] = [(IgnoreCase, "i"), (Multiline, "m"), (DotAll, "s")];
const COMPARISONS: [(Modifier, &str); 4] = [(Gt, ">"), (Gte, ">="), (Lt, "<"), (Lte, "<=")];
const TIME_PARTS: [(Modifier, &str); 6] =
    [(Minute, "minute"), (Hour, "hour"), (Day, "day"), (Week, "week"), (Month, "month"), (Year, "year")];

/// What a condition can read.
pub trait Scope {
    /// The column that has a field in this form. Without a field it is that of the whole record.
    fn column(&mut self, field: Option<&str>, form: Form) -> Outcome<String>;

    fn placeholder(&self, name: &str) -> Option<&[String]>;
}

/// What the values are.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Strings,
    Regexes,
    Networks,
    Numbers,
    Fields,
    Presence,
}

impl Kind {
    fn of(modifier: Modifier) -> Option<Self> {
        match modifier {
            Re => Some(Self::Regexes),
            Cidr => Some(Self::Networks),
            FieldRef => Some(Self::Fields),
            Exists => Some(Self::Presence),
            Gt | Gte | Lt | Lte | Minute | Hour | Day | Week | Month | Year => Some(Self::Numbers),
            _ => None,
        }
    }

    fn takes(self, modifier: Modifier) -> bool {
        match modifier {
            All | Neq | Expand => true,
            Contains | StartsWith | EndsWith => matches!(self, Self::Strings | Self::Fields | Self::Regexes),
            Cased => matches!(self, Self::Strings | Self::Fields),
            IgnoreCase | Multiline | DotAll => self == Self::Regexes,
            _ => self == Self::of(modifier).unwrap_or(Self::Strings),
        }
    }
}

struct Item<'a> {
    field: Option<&'a str>,
    modifiers: &'a [Modifier],
    scope: &'a mut dyn Scope,
}

pub fn condition(item: &DetectionItem, scope: &mut dyn Scope) -> Outcome<Logic> {
    let field = item.field.name.as_deref();
    let result = Item { field, modifiers: &item.field.modifiers, scope }.condition(&item.values);
    result.map_err(|reason| format!("{}: {reason}", field.unwrap_or("a keyword")))
}

impl Item<'_> {
    fn condition(&mut self, values: &[SigmaValue]) -> Outcome<Logic> {
        let kind = self.kind()?;
        let mut tests = Vec::new();
        for value in if values.is_empty() { &[SigmaValue::Null] } else { values } {
            let choices: Outcome<Vec<_>> = self.expanded(value)?.iter().map(|value| self.test(kind, value)).collect();
            tests.push(Logic::any(choices?));
        }
        let joined = if self.has(All) { Logic::all(tests) } else { Logic::any(tests) };
        Ok(if self.has(Neq) { joined.negated() } else { joined })
    }

    fn kind(&self) -> Outcome<Kind> {
        let kind = self.modifiers.iter().find_map(|&modifier| Kind::of(modifier)).unwrap_or(Kind::Strings);
        let spell = |modifier: &Modifier| format!("{modifier:?}").to_lowercase();
        let groups = [&PLACES[..], &COMPARISONS.map(|it| it.0), &TIME_PARTS.map(|it| it.0)];
        let is_repeated = |group: &&[Modifier]| self.modifiers.iter().filter(|it| group.contains(it)).count() > 1;
        if !self.modifiers.iter().all(|&modifier| kind.takes(modifier)) || groups.iter().any(is_repeated) {
            let all = Vec::from_iter(self.modifiers.iter().map(spell)).join("|");
            return Err(format!("the modifiers `{all}` have no meaning together"));
        } else if self.field.is_none() && !matches!(kind, Kind::Strings | Kind::Regexes) {
            return Err("this modifier needs a field".into());
        }
        Ok(kind)
    }

    fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }

    fn chosen(&self, table: &[(Modifier, &'static str)]) -> Option<&'static str> {
        table.iter().find(|(modifier, _)| self.has(*modifier)).map(|(_, sql)| *sql)
    }

    fn column(&mut self, form: Form) -> Outcome<String> {
        self.scope.column(self.field, form)
    }

    /// Whether other text may come before a value, and after it.
    fn open_ends(&self) -> (bool, bool) {
        let is_anywhere = self.has(Contains) || self.field.is_none() && !self.has(StartsWith) && !self.has(EndsWith);
        (is_anywhere || self.has(EndsWith), is_anywhere || self.has(StartsWith))
    }

    /// With `expand`, one value for each choice among the values of its placeholders.
    fn expanded(&self, value: &SigmaValue) -> Outcome<Vec<SigmaValue>> {
        if !self.has(Expand) || !matches!(value, SigmaValue::String(_)) {
            return Ok(vec![value.clone()]);
        }
        let (text, mut all) = (value.to_string(), vec![String::new()]);
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once('%') {
            let is_escaped = (before.len() - before.trim_end_matches('\\').len()) % 2 == 1;
            let (before, choices, after) = match after.split_once('%') {
                Some((name, after)) if !is_escaped && !name.is_empty() => {
                    let unknown = || format!("the placeholder %{name}% has no values; give them in a mapping");
                    (before, self.scope.placeholder(name).ok_or_else(unknown)?.to_vec(), after)
                }
                _ => (&before[..before.len() - usize::from(is_escaped)], vec!["%".into()], after),
            };
            if all.len() * choices.len() > MOST_EXPANSIONS {
                return Err(format!("the placeholders give more than {MOST_EXPANSIONS} values"));
            }
            all = all.iter().flat_map(|start| choices.iter().map(move |it| format!("{start}{before}{it}"))).collect();
            rest = after;
        }
        Ok(all.into_iter().map(|start| SigmaValue::String(SigmaString::new(&(start + rest)))).collect())
    }

    fn test(&mut self, kind: Kind, value: &SigmaValue) -> Outcome<Logic> {
        let text = value.to_string();
        match (kind, value) {
            (Kind::Strings, SigmaValue::Null) if self.field.is_some() => {
                if self.modifiers.iter().any(|modifier| ![All, Neq, Cased, Expand].contains(modifier)) {
                    return Err("these modifiers need a value, and it is null; put it in quotes if it is text".into());
                }
                Ok(Logic::Test(format!("{} IS NULL", self.column(Form::Terms)?)))
            }
            (_, SigmaValue::Null) => Err("a value is needed, and it is null".into()),
            (_, SigmaValue::Float(number)) if !number.is_finite() => {
                Err(format!("`{text}` is not a finite number; put the value in quotes if it is text"))
            }
            (Kind::Strings, SigmaValue::Integer(_) | SigmaValue::Float(_)) if self.open_ends() == (false, false) => {
                let equal = Logic::Test(format!("{} = {text}", self.column(Form::Number)?));
                Ok(Logic::any([self.string(&text)?, equal]))
            }
            (Kind::Strings, _) => self.string(&text),
            (Kind::Regexes, _) => self.regex(&text),
            (Kind::Networks, _) => self.network(&text),
            (Kind::Numbers, _) => self.number(&text),
            (Kind::Fields, _) => self.other_field(&text),
            (Kind::Presence, _) => match text.to_lowercase().as_str() {
                "true" | "yes" => Ok(Logic::Test(self.column(Form::Presence)?)),
                "false" | "no" => Ok(Logic::Test(self.column(Form::Presence)?).negated()),
                _ => Err(format!("`exists` takes true or false, not `{text}`")),
            },
        }
    }

    fn string(&mut self, text: &str) -> Outcome<Logic> {
        let (cased, ends) = (self.has(Cased), self.open_ends());
        let terms = self.column(if cased { Form::CasedTerms } else { Form::Terms })?;
        let pattern = if self.has(WindAsh) { Pattern::parse(text).with_any_dash() } else { Pattern::parse(text) };
        let encodings = Vec::from_iter(self.modifiers.iter().copied().filter(|it| ENCODINGS.contains(it)));
        Ok(Logic::any(pattern.encoded(&encodings)?.into_iter().map(|it| it.open(ends).test(&terms, cased))))
    }

    fn regex(&mut self, source: &str) -> Outcome<Logic> {
        let flags = String::from_iter(FLAGS.iter().filter(|(flag, _)| self.has(*flag)).map(|(_, letter)| *letter));
        let mut source = regex::from_pcre(source);
        if self.has(StartsWith) {
            source = format!("^(?:{source})");
        } else if self.has(EndsWith) {
            source = format!("(?:{source})$");
        }
        if !flags.is_empty() {
            source = format!("(?{flags}){source}");
        }
        let in_list = Logic::Test(format!("{} ~ {}", self.column(Form::Lines)?, quote(&format!("(?m){source}"))));
        if self.field.is_none() {
            return Ok(in_list);
        }
        Ok(Logic::any([Logic::Test(format!("{} ~ {}", self.column(Form::Single)?, quote(&source))), in_list]))
    }

    fn network(&mut self, network: &str) -> Outcome<Logic> {
        let mut tests = vec![format!("{} <<= {}", self.column(Form::Address)?, quote(network))];
        if let Some(addresses) = regex::ipv4_network(network) {
            tests.push(format!("{} ~ '(?m)^{addresses}$'", self.column(Form::Lines)?));
        }
        Ok(Logic::any(tests.into_iter().map(Logic::Test)))
    }

    fn number(&mut self, text: &str) -> Outcome<Logic> {
        let number = text.trim();
        if !number.parse().is_ok_and(f64::is_finite) {
            return Err(format!("`{text}` is not a number"));
        }
        let comparison = self.chosen(&COMPARISONS).unwrap_or("=");
        if let Some(part) = self.chosen(&TIME_PARTS) {
            return Ok(Logic::Test(format!("{part}({}) {comparison} {number}", self.column(Form::Clock)?)));
        }
        let text = self.column(Form::Text)?;
        let flipped =
            if comparison.starts_with('<') { comparison.replace('<', ">") } else { comparison.replace('>', "<") };
        let in_list =
            [format!("starts_with({text}, '[')"), format!("{number} {flipped} ANY (TRY_CAST({text} AS DECIMAL[]))")];
        let alone = Logic::Test(format!("{} {comparison} {number}", self.column(Form::Number)?));
        Ok(Logic::any([alone, Logic::all(in_list.map(Logic::Test))]))
    }

    fn other_field(&mut self, name: &str) -> Outcome<Logic> {
        let name = SigmaString::new(name).as_plain().ok_or("`fieldref` takes a field's name without wildcards")?;
        let sides = [self.column(Form::Text)?, self.scope.column(Some(&name), Form::Text)?];
        let [own, other] = if self.has(Cased) { sides } else { sides.map(|side| format!("lower({side})")) };
        Ok(Logic::Test(match self.open_ends() {
            (false, false) => format!("{own} = {other}"),
            (false, true) => format!("starts_with({own}, {other})"),
            (true, false) => format!("ends_with({own}, {other})"),
            (true, true) => format!("contains({own}, {other})"),
        }))
    }
}
