//! Checks the options of a sink or source, as they were written, against its connector's rules.

use epzilla_sql::{ConnectorOption, ConnectorOptions, Diagnostic, did_you_mean, is_option};

use super::Options;
use super::rule::{self, Rule, Rules};

/// The option `selector` chooses among `connectors`, each of which is a name with its rules.
pub fn check(options: &ConnectorOptions, selector: &str, connectors: &[(&str, &Rules)]) -> Vec<Diagnostic> {
    let chosen = options.get(selector);
    let is_chosen = |name: &str| chosen.is_some_and(|chosen| chosen.value.eq_ignore_ascii_case(name));
    let Some(&(connector, rules)) = connectors.iter().find(|(name, _)| is_chosen(name)) else {
        let choices: Vec<_> = connectors.iter().map(|(name, _)| format!("'{name}'")).collect();
        let span = chosen.map_or(options.subject, |chosen| chosen.value_span);
        let mistake = Diagnostic::error(span, format!("`{selector}` must be one of {}", choices.join(", ")));
        let near = chosen.and_then(|chosen| did_you_mean(&chosen.value, connectors.iter().map(|(name, _)| *name)));
        return vec![mistake.help(format!("write `{selector} = '{}'`", near.unwrap_or(connectors[0].0)))];
    };
    let others = options.list.iter().filter(|option| !option.name.is(selector));
    let mut mistakes: Vec<_> = others.filter_map(|option| check_one(option, connector, rules)).collect();

    let has = |name: &str| rules.each().any(|rule| rule.name == name) && options.get(name).is_some();
    let has_from_environment = |name: &str| has(&format!("{name}_env"));
    for Rule { name, .. } in rules.each().filter(|rule| has(rule.name) && has_from_environment(rule.name)) {
        let message = format!("it has both `{name}` and `{name}_env`");
        mistakes.push(Diagnostic::error(options.subject, message).help("remove one"));
    }
    let required = rules.each().filter(|rule| rule.is_required).map(|rule| rule.name);
    let needed = rules.each().filter(|rule| has(rule.name)).filter_map(|rule| rule.needs);
    for name in required.chain(needed).filter(|name| !has(name) && !has_from_environment(name)) {
        let message = format!("{connector} needs the option `{name}` here");
        mistakes.push(Diagnostic::error(options.subject, message).help(format!("add `{name} = '...'`")));
    }
    if mistakes.is_empty()
        && let Some((name, help)) = (rules.conflict)(&Options(options.plain()))
    {
        let blamed = options.list.iter().find(|option| is_option(&option.name, name));
        let span = blamed.map_or(options.subject, |option| option.value_span);
        mistakes.push(Diagnostic::error(span, format!("{connector} cannot work with these options")).help(help));
    }
    mistakes
}

fn check_one(option: &ConnectorOption, connector: &str, rules: &Rules) -> Option<Diagnostic> {
    let name = &option.name;
    if let Some(rule) = rules.each().find(|rule| is_option(name, rule.name)) {
        let check = if name.folded().as_str().ends_with("_env") { rule::variable } else { rule.check };
        let help = check(&option.value).err()?;
        return Some(Diagnostic::error(option.value_span, format!("this `{name}` cannot be used")).help(help));
    }
    let names: Vec<_> = rules.each().map(|rule| rule.name).collect();
    let help = if names.contains(&&*format!("{name}_env")) {
        format!("a secret comes from the environment: write `{name}_env`")
    } else if let Some(near) = did_you_mean(name.as_str(), &names) {
        format!("did you mean `{near}`?")
    } else {
        format!("the options are {}", names.join(", "))
    };
    Some(Diagnostic::error(option.name_span, format!("{connector} has no option `{name}` here")).help(help))
}
