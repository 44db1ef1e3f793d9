//! The options of sinks, and of streams and tables that have a `source`. The compiler only parses them, and hands them on.

use std::collections::BTreeMap;

use epzilla_model::read::ReadOptions;
use epzilla_model::{Name, Schema};

use crate::declare::STREAM_OPTIONS;
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::ast::{CreateInput, CreateSink, Ident, Kind, Setting};

/// The option that names a sink's connector.
pub const SINK_TYPE: &str = "type";
/// The option that names a stream's connector.
pub const SOURCE_TYPE: &str = "source";
pub const MESSAGE_FORMATS: [&str; 2] = ["avro", "protobuf"];

/// Whoever knows the connectors' options. Without one, the compiler accepts any.
pub trait Connectors: Sync {
    /// Every option that some source takes. A stream's option that is none of these, nor the compiler's own, is
    /// reported by the compiler, with a hint that draws on both. One that ends with a dot stands for all that start so.
    fn source_option_names(&self) -> Vec<&'static str>;

    fn check_sink(&self, options: &ConnectorOptions, mistakes: &mut Vec<Diagnostic>);

    fn check_source(&self, options: &ConnectorOptions, schema: &Schema, mistakes: &mut Vec<Diagnostic>);

    /// Whether an incident stays open at the sink with these options until it is closed.
    fn is_pager(&self, options: BTreeMap<String, String>) -> bool;

    /// The columns of alerts that a sink's options name, each after its option.
    fn named_columns(&self, options: BTreeMap<String, String>) -> Vec<(String, Name)>;
}

/// The options of one sink or stream, as they were written.
#[derive(Clone, Debug)]
pub struct ConnectorOptions {
    /// The name of the sink or stream, which is blamed for an option that is missing.
    pub subject: Span,
    /// Sorted by name.
    pub list: Vec<ConnectorOption>,
}

#[derive(Clone, Debug)]
pub struct ConnectorOption {
    pub name: Name,
    pub name_span: Span,
    pub value: String,
    pub value_span: Span,
}

impl ConnectorOptions {
    fn new<'a>(subject: &Ident, settings: impl Iterator<Item = &'a Setting>) -> Self {
        let option = |Setting { name, value }: &Setting| ConnectorOption {
            name: name.name.clone(),
            name_span: name.span,
            value: value.text.to_string(),
            value_span: value.span,
        };
        Self { subject: subject.span, list: settings.map(option).collect() }
    }

    pub fn get(&self, name: &str) -> Option<&ConnectorOption> {
        self.list.iter().find(|option| option.name.is(name))
    }

    /// The values, by their names in lower case.
    pub fn plain(&self) -> BTreeMap<String, String> {
        self.list.iter().map(|option| (option.name.folded().to_string(), option.value.clone())).collect()
    }
}

impl Setting {
    /// Such a `format` is a source's option, and says nothing of files.
    pub(crate) fn is_format_of_messages(&self) -> bool {
        self.name.name.is("format") && MESSAGE_FORMATS.iter().any(|it| self.value.text.eq_ignore_ascii_case(it))
    }
}

/// Whether an option's name is `known`, or of the family `known` that ends with a dot.
pub fn is_option(name: &Name, known: &str) -> bool {
    match known.ends_with('.') {
        true => name.folded().as_str().strip_prefix(known).is_some_and(|rest| !rest.is_empty()),
        false => name.is(known),
    }
}

impl CreateSink {
    pub fn connector_options(&self) -> ConnectorOptions {
        ConnectorOptions::new(&self.name, self.options.iter())
    }
}

impl CreateInput {
    /// Those that the compiler does not know itself. A stream that reads from a connector has `source` among them.
    pub fn connector_options(&self) -> ConnectorOptions {
        let is_known = |option: &Setting| {
            let of_stream = STREAM_OPTIONS.iter().filter(|_| self.kind == Kind::Stream);
            ReadOptions::NAMES.iter().chain(of_stream).any(|name| option.name.name.is(name))
                && !option.is_format_of_messages()
        };
        ConnectorOptions::new(&self.name, self.options.iter().filter(|option| !is_known(option)))
    }
}

#[cfg(test)]
mod tests {
    use crate::{Source, compile};

    fn mistakes(text: &str) -> Vec<String> {
        let found = compile(&[Source { name: String::new(), text: text.into() }]).err().unwrap_or_default();
        found.iter().map(|it| format!("{}: {}", &text[it.span.range()], it.help.clone().unwrap_or_default())).collect()
    }

    #[test]
    fn without_connectors_only_a_sink_or_a_source_may_have_unknown_options() {
        assert_eq!(mistakes("CREATE STREAM e (n INT) WITH (source = 'x', y = 1); CREATE SINK s WITH (z = 1)"), [""; 0]);
        assert_eq!(mistakes("CREATE STREAM e (n INT) WITH (sorce = 'x')"), ["sorce: did you mean `source`?"]);
        assert_eq!(mistakes("CREATE TABLE e (n INT) WITH (max_future = '1h')").len(), 1);
    }

    #[test]
    fn a_trigger_names_a_sink_that_exists() {
        let rules = "CREATE STREAM e (n INT); CREATE TRIGGER t WITH (sink = 'pagr') AS SELECT n FROM e;
                     CREATE SINK pager WITH (type = 'any')";
        assert_eq!(mistakes(rules), ["'pagr': did you mean `pager`?"]);
        assert_eq!(mistakes(&rules.replace("pagr", "PAGER")), [""; 0]);
        assert_eq!(mistakes(&rules.replace("TRIGGER", "VIEW")).len(), 1);
        assert_eq!(mistakes(&rules.replace("'pagr'", "'pager, pagr'")), ["'pager, pagr': did you mean `pager`?"]);
    }

    #[test]
    fn an_incident_has_a_key_that_both_its_triggers_give() {
        let rules = |firing: &str, resolving: &str| {
            mistakes(&format!(
                "CREATE STREAM e (n INT, site TEXT);
                 CREATE TRIGGER ends WITH ({resolving}) AS SELECT site AS place, n FROM e WHERE n = 0;
                 CREATE TRIGGER begins WITH ({firing}) AS SELECT site FROM e WHERE n > 0"
            ))
        };
        let (firing, resolving) = ("incident_key = 'site'", "resolves = 'begins', incident_key = 'PLACE'");
        assert_eq!(rules(firing, resolving), [""; 0]);
        assert_eq!(rules("incident_key = 'sitee'", resolving), ["'sitee': did you mean `site`?"]);
        assert!(rules("team = 'a'", resolving).concat().contains("name one that has an `incident_key`"));
        assert!(rules(firing, &resolving.replace("PLACE", "place, n")).concat().contains("of as many"));
        assert!(rules(firing, "resolves = 'begins'").concat().contains("of as many"));
    }
}
