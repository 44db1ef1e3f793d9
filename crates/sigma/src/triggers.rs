//! Writes the trigger of a rule or a correlation, and follows the references between documents.

use rsigma_parser::{FilterRule, FilterRuleTarget, SigmaRule};

use crate::correlation::Correlation;
use crate::documents::{Body, Document};
use crate::form::Form;
use crate::item::Scope;
use crate::logic::Logic;
use crate::mapping::fits;
use crate::sources::Sources;
use crate::sql::{Names, quote};
use crate::{Options, Outcome, detection};

/// A correlation is written again for each that reads it, so their number could grow exponentially.
const MOST_INNER_CORRELATIONS: usize = 64;

pub struct Writer<'a> {
    documents: &'a [Document],
    filters: Vec<(&'a str, &'a FilterRule)>,
    pub sources: Sources<'a>,
    names: Names,
}

/// What is gathered on the way down from a correlation to its rules.
struct Descent<'a> {
    trigger: &'a str,
    /// The correlations that are being written, outermost first.
    open: Vec<&'a Document>,
    /// The definitions of the inner ones.
    views: Vec<String>,
}

/// The matches of one reference.
struct Branch {
    from: String,
    /// An expression for each field that was asked for.
    fields: Vec<String>,
    condition: Logic,
}

impl<'a> Writer<'a> {
    /// `names` has given out those of the streams and triggers.
    pub fn new(documents: &'a [Document], options: &'a Options, names: Names) -> Self {
        let filter =
            |it: &'a Document| if let Body::Filter(filter) = &it.body { Some((&*it.title, &**filter)) } else { None };
        Self {
            documents,
            filters: documents.iter().filter_map(filter).collect(),
            sources: Sources::new(options),
            names,
        }
    }

    /// The trigger, after any views that it alone reads.
    pub fn trigger(&mut self, document: &'a Document, name: &'a str) -> Outcome<String> {
        let mut descent = Descent { trigger: name, open: vec![document], views: Vec::new() };
        let query = match &document.body {
            Body::Rule(rule) => {
                let Branch { from, condition, .. } = self.rule(document, rule, &[], false)?;
                format!("SELECT record FROM {from}\nWHERE {}", condition.sql(1))
            }
            Body::Correlation(rule, bounds) => {
                let correlation = Correlation::new(rule, bounds);
                let (query, has_value) = self.correlation(&correlation, &[], &mut descent)?;
                let mut names = Names::without(&["value", "record"]);
                let keys = Vec::from_iter(rule.group_by.iter().map(|field| names.take(field)));
                let shown = String::from_iter(keys.iter().zip(numbered()).map(|(key, it)| format!("{it} AS {key}, ")));
                let value = if has_value { "value, " } else { "" };
                format!("SELECT {shown}{value}record FROM (\n{query}\n){}", suppress(&keys, &correlation))
            }
            Body::Filter(_) => return Err("a filter has no trigger".into()),
        };
        let labels = Vec::from_iter(document.labels.iter().map(|(key, it)| format!("{key} = {}", quote(it.trim()))));
        let labels = if labels.is_empty() { String::new() } else { format!(" WITH (\n  {}\n)", labels.join(",\n  ")) };
        Ok(format!("{}CREATE TRIGGER {name}{labels} AS\n{query};\n", descent.views.concat()))
    }

    fn rule(&mut self, document: &Document, rule: &SigmaRule, fields: &[&str], needs_time: bool) -> Outcome<Branch> {
        let mut scope = self.sources.scope(&rule.logsource, needs_time, &mut self.names)?;
        let mut conditions = vec![detection::condition(&rule.detection, &mut scope)?];
        for (title, filter) in self.filters.iter().filter(|(_, filter)| applies(filter, document)) {
            let condition = detection::condition(&filter.detection, &mut scope);
            conditions.push(condition.map_err(|reason| format!("its filter \"{title}\": {reason}"))?);
        }
        let fields = fields.iter().map(|field| Ok(format!("lower({})", scope.column(Some(field), Form::Text)?)));
        let fields = fields.collect::<Outcome<_>>()?;
        Ok(Branch { from: scope.view.name.clone(), fields, condition: Logic::all(conditions) })
    }

    /// As `Correlation::query`. The last of its fields are `carried`, for the correlation that reads this one.
    fn correlation(
        &mut self,
        correlation: &Correlation,
        carried: &[&str],
        descent: &mut Descent<'a>,
    ) -> Outcome<(String, bool)> {
        if correlation.references.is_empty() {
            return Err("the correlation names no rule".into());
        }
        let own = correlation.rule.group_by.iter().chain(correlation.measured()).map(String::as_str);
        let fields = Vec::from_iter(own.chain(carried.iter().copied()));
        let columns = Vec::from_iter(numbered().take(fields.len()));
        let mut branches: Vec<Branch> = Vec::new();
        for reference in &correlation.references {
            let branch = self.reference(reference, correlation, &fields, descent);
            let branch = branch.map_err(|reason| format!("its rule `{reference}`: {reason}"))?;
            // An event that matches two rules is still one event.
            let is_alike = |other: &&mut Branch| (&other.from, &other.fields) == (&branch.from, &branch.fields);
            match branches.iter_mut().find(is_alike).filter(|_| !correlation.is_temporal()) {
                Some(other) => other.condition = Logic::any([other.condition.clone(), branch.condition]),
                None => branches.push(branch),
            }
        }
        let select = |(Branch { from, fields, condition }, nth): (Branch, usize)| {
            let list = String::from_iter(fields.iter().zip(&columns).map(|(sql, name)| format!(", {sql} AS {name}")));
            let rule = if correlation.is_temporal() { format!(", {nth} AS rule") } else { String::new() };
            let keys = fields[..correlation.rule.group_by.len()].iter();
            let condition =
                Logic::all([condition].into_iter().chain(keys.map(|it| Logic::Test(format!("{it} IS NOT NULL")))));
            format!("  SELECT ts, record{list}{rule} FROM {from}\n  WHERE {}", condition.sql(2))
        };
        let mut selects = Vec::from_iter(branches.into_iter().zip(1..).map(select));
        if correlation.is_ordered() {
            // The rows of one event come in the order of the union. Reversed, no event can follow itself.
            selects.reverse();
        }
        correlation.query(&selects.join("\n  UNION ALL\n"), &columns)
    }

    fn reference(
        &mut self,
        reference: &str,
        reader: &Correlation,
        fields: &[&str],
        descent: &mut Descent<'a>,
    ) -> Outcome<Branch> {
        let document = match Vec::from_iter(self.documents.iter().filter(|it| it.is_called(reference)))[..] {
            [] => return Err("no rule that was read has this name or id".into()),
            [document] => document,
            [first, second, ..] => {
                return Err(format!("{} and {} both have this name or id", first.place, second.place));
            }
        };
        let fields = fields.iter().map(|field| unaliased(field, reader, document)).collect::<Outcome<Vec<_>>>()?;
        let (rule, bounds) = match &document.body {
            Body::Rule(rule) => return self.rule(document, rule, &fields, true),
            Body::Correlation(rule, bounds) => (rule, bounds),
            Body::Filter(_) => return Err("that is a filter".into()),
        };
        if descent.open.iter().any(|open| std::ptr::eq(*open, document)) {
            return Err("the correlations read each other in a cycle".into());
        } else if descent.open.len() + descent.views.len() > MOST_INNER_CORRELATIONS {
            return Err(format!("a correlation can build on at most {MOST_INNER_CORRELATIONS} others"));
        }
        let inner = Correlation::new(rule, bounds);
        descent.open.push(document);
        let (query, _) = self.correlation(&inner, &fields, descent)?;
        descent.open.pop();
        // A reader that counts is to count alerts. One that looks for a sequence needs the latest match.
        let keys = Vec::from_iter(numbered().take(rule.group_by.len()));
        let suppress = if reader.is_temporal() { String::new() } else { suppress(&keys, &inner) };
        let from = self.names.take(&format!("{} part", descent.trigger));
        descent.views.push(format!("CREATE VIEW {from} AS\n{query}{suppress};\n\n"));
        let fields = numbered().skip(keys.len() + inner.measured().len()).take(fields.len()).collect();
        Ok(Branch { from, fields, condition: Logic::TRUE })
    }
}

/// The columns of a correlation's fields.
fn numbered() -> impl Iterator<Item = String> {
    (1..).map(|nth| format!("field{nth}"))
}

fn suppress(keys: &[String], correlation: &Correlation) -> String {
    let by = if keys.is_empty() { String::new() } else { format!(" BY {}", keys.join(", ")) };
    format!("\nSUPPRESS{by} FOR {}", correlation.timespan())
}

/// The name that a correlation's field has in the events of one of its rules.
fn unaliased<'f>(field: &'f str, reader: &Correlation<'f>, rule: &Document) -> Outcome<&'f str> {
    let Some(alias) = reader.rule.aliases.iter().find(|alias| alias.alias == field) else { return Ok(field) };
    let named = alias.mapping.iter().filter(|(reference, _)| rule.is_called(reference));
    named.map(|(_, field)| field.as_str()).min().ok_or_else(|| format!("the alias `{field}` names no field for it"))
}

pub fn applies(filter: &FilterRule, document: &Document) -> bool {
    let Body::Rule(rule) = &document.body else { return false };
    let wanted = filter.logsource.as_ref().map(|it| [&it.product, &it.category, &it.service].map(Option::as_deref));
    let is_named = match &filter.rules {
        FilterRuleTarget::Any => true,
        FilterRuleTarget::Specific(references) => references.iter().any(|reference| document.is_called(reference)),
    };
    is_named && fits(wanted.unwrap_or_default(), &rule.logsource)
}
