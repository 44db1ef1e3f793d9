//! Checks the options of a sink, and of a stream that reads from a broker. They name secrets, and never hold one.

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_model::read::{self, quote};
use epzilla_model::{Type, Value};

use crate::diagnostic::{Diagnostic, Span, did_you_mean};
use crate::syntax::ast::{CreateInput, CreateSink, Setting};

/// So that whoever may apply rules cannot have any other variable of a member sent to them.
pub const SECRET_PREFIX: &str = "EPZILLA_SECRET_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Webhook,
    ToNats,
    ToKafka,
    FromNats,
    FromKafka,
}

use Link::{FromKafka, FromNats, ToKafka, ToNats, Webhook};

#[derive(Clone, Debug, PartialEq)]
pub struct Connector {
    pub link: Link,
    options: BTreeMap<&'static str, String>,
}

struct Rule {
    name: &'static str,
    /// Those that take it, and of them those that need it or its `_env`.
    taken_by: &'static [Link],
    needed_by: &'static [Link],
    check: fn(Link, &str) -> Result<(), String>,
}

const fn rule(
    name: &'static str,
    taken_by: &'static [Link],
    needed_by: &'static [Link],
    check: fn(Link, &str) -> Result<(), String>,
) -> Rule {
    Rule { name, taken_by, needed_by, check }
}

const WITH_URL: &[Link] = &[Webhook, ToNats, FromNats];
const KAFKA: &[Link] = &[ToKafka, FromKafka];
const ALL: &[Link] = &[Webhook, ToNats, ToKafka, FromNats, FromKafka];

const RULES: &[Rule] = &[
    rule("url", WITH_URL, WITH_URL, url),
    rule("url_env", WITH_URL, &[], variable),
    rule("stream", &[FromNats], &[FromNats], word),
    rule("subject", &[ToNats, FromNats], &[ToNats], subject),
    rule("brokers", KAFKA, KAFKA, word),
    rule("topic", KAFKA, KAFKA, word),
    rule("user", ALL, &[], word),
    rule("password_env", ALL, &[], variable),
    rule("token_env", WITH_URL, &[], variable),
    rule("creds_env", &[ToNats, FromNats], &[], variable),
    rule("tls", KAFKA, &[], |_, text| one_of(text, &["true", "false"])),
    rule("mechanism", KAFKA, &[], |_, text| one_of(text, &["plain", "scram-sha-256", "scram-sha-512"])),
    rule("on_gap", ALL, &[], |_, text| one_of(text, &["stop", "skip"])),
    rule("start", &[FromNats, FromKafka], &[], |_, text| one_of(text, &["earliest", "latest"])),
    rule("partition_timeout", &[FromKafka], &[], |_, text| length(text).map(drop)),
];

impl Link {
    pub fn protocol(self) -> &'static str {
        match self {
            Webhook => "webhook",
            ToNats | FromNats => "nats",
            ToKafka | FromKafka => "kafka",
        }
    }
}

impl Connector {
    pub fn of_sink(sink: &CreateSink, mistakes: &mut Vec<Diagnostic>) -> Option<Self> {
        Self::read("type", &[Webhook, ToNats, ToKafka], sink.name.span, sink.options.iter(), mistakes)
    }

    /// `None` also for a stream without a `source`.
    pub fn of_stream(stream: &CreateInput, mistakes: &mut Vec<Diagnostic>) -> Option<Self> {
        let own = || stream.options.iter().filter(|option| is_source_option(option));
        own().next().and_then(|_| Self::read("source", &[FromNats, FromKafka], stream.name.span, own(), mistakes))
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    pub fn says(&self, option: &str, word: &str) -> bool {
        self.get(option).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    pub fn duration(&self, option: &str) -> Option<Duration> {
        length(self.get(option)?).ok()
    }

    fn read<'a>(
        selector: &str,
        links: &[Link],
        subject: Span,
        settings: impl Iterator<Item = &'a Setting> + Clone,
        mistakes: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let (known, chosen) = (mistakes.len(), settings.clone().find(|option| option.name.name.is(selector)));
        let link =
            chosen.and_then(|chosen| links.iter().find(|link| chosen.value.text.eq_ignore_ascii_case(link.protocol())));
        let Some(&link) = link else {
            let choices = links.iter().map(|link| format!("'{}'", link.protocol())).collect::<Vec<_>>().join(", ");
            let (span, message) =
                (chosen.map_or(subject, |it| it.value.span), format!("`{selector}` must be one of {choices}"));
            mistakes
                .push(Diagnostic::error(span, message).help(format!("write `{selector} = '{}'`", links[0].protocol())));
            return None;
        };
        let (rules, mut options) = (|| RULES.iter().filter(|rule| rule.taken_by.contains(&link)), BTreeMap::new());
        for Setting { name, value } in settings.filter(|option| !option.name.name.is(selector)) {
            let Some(rule) = rules().find(|rule| name.name.is(rule.name)) else {
                let names: Vec<_> = rules().map(|rule| rule.name).collect();
                let help = match did_you_mean(name.name.as_str(), &names) {
                    _ if names.contains(&&*format!("{name}_env")) => {
                        format!("a secret comes from the environment: write `{name}_env`")
                    }
                    Some(near) => format!("did you mean `{near}`?"),
                    None => format!("the options are {}", names.join(", ")),
                };
                mistakes.push(
                    Diagnostic::error(name.span, format!("{} has no option `{name}` here", link.protocol())).help(help),
                );
                continue;
            };
            let wrong = |help| Diagnostic::error(value.span, format!("this `{name}` cannot be used")).help(help);
            mistakes.extend((rule.check)(link, &value.text).err().map(wrong));
            options.insert(rule.name, value.text.to_string());
        }
        if options.contains_key("url") && options.contains_key("url_env") {
            mistakes.push(Diagnostic::error(subject, "it has both `url` and `url_env`").help("remove one"));
        }
        let has = |name: &str| options.contains_key(name) || options.contains_key(&*format!("{name}_env"));
        let needed = rules().filter(|rule| rule.needed_by.contains(&link)).map(|rule| rule.name);
        let paired = [("user", "password_env"), ("password_env", "user")].into_iter().filter(|(one, _)| has(one));
        for name in needed.chain(paired.map(|(_, other)| other)).filter(|name| !has(name)) {
            let message = format!("{} needs the option `{name}` here", link.protocol());
            mistakes.push(Diagnostic::error(subject, message).help(format!("add `{name} = '...'`")));
        }
        (mistakes.len() == known).then_some(Self { link, options })
    }
}

pub fn source_options() -> impl Iterator<Item = &'static str> {
    let rules = RULES.iter().filter(|rule| rule.taken_by.iter().any(|link| matches!(link, FromNats | FromKafka)));
    rules.map(|rule| rule.name).chain(["source"])
}

pub fn is_source_option(option: &Setting) -> bool {
    source_options().any(|name| option.name.name.is(name))
}

fn url(link: Link, text: &str) -> Result<(), String> {
    let schemes = if link == Webhook { ["http://", "https://"] } else { ["nats://", "tls://"] };
    // NATS takes several, with commas between.
    for address in text.splitn(if link == Webhook { 1 } else { usize::MAX }, ',') {
        let rest = schemes.iter().find_map(|scheme| address.strip_prefix(scheme)).unwrap_or_default();
        match rest.split(['/', '?', '#']).next().unwrap_or_default() {
            "" => return Err(format!("write {}HOST or {}HOST", schemes[0], schemes[1])),
            host if host.contains('@') => {
                return Err("keep secrets out of the SQL: use `user` and `password_env`".into());
            }
            host if host
                .rsplit_once(':')
                .is_some_and(|(_, port)| !port.ends_with(']') && port.parse::<u16>().is_err()) =>
            {
                return Err("a port is a number up to 65535".into());
            }
            _ => {}
        }
    }
    word(link, text)
}

fn subject(link: Link, text: &str) -> Result<(), String> {
    let is_pattern = link == ToNats && text.split('.').any(|token| matches!(token, "*" | ">" | ""));
    if is_pattern { Err("name one subject, without wildcards".into()) } else { word(link, text) }
}

fn word(_: Link, text: &str) -> Result<(), String> {
    let is_word = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    is_word.then_some(()).ok_or_else(|| "it must not be empty, or have blanks".into())
}

fn variable(_: Link, text: &str) -> Result<(), String> {
    let is_name = text.starts_with(SECRET_PREFIX) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(()).ok_or_else(|| format!("name an environment variable that starts with {SECRET_PREFIX}"))
}

fn one_of(text: &str, words: &[&str]) -> Result<(), String> {
    let is_known = words.iter().any(|word| text.eq_ignore_ascii_case(word));
    is_known.then_some(()).ok_or_else(|| format!("write one of {}", words.join(", ")))
}

fn length(text: &str) -> Result<Duration, String> {
    let micros =
        if let Ok(Value::Interval(interval)) = read::parse(&Type::Interval, text) { interval.fixed() } else { None };
    let length = micros.and_then(|micros| micros.try_into().ok()).map(Duration::from_micros);
    length.ok_or_else(|| format!("{} is no length of time; write one such as '5s'", quote(text)))
}

#[cfg(test)]
mod tests {
    use crate::{Source, compile};

    fn mistakes(text: &str) -> Vec<String> {
        let found = compile(&[Source { name: String::new(), text: text.into() }]).err().unwrap_or_default();
        found.iter().map(|it| format!("{}: {}", &text[it.span.range()], it.help.clone().unwrap_or_default())).collect()
    }

    #[test]
    fn a_secret_has_no_place_in_the_sql() {
        let sink = |options: &str| mistakes(&format!("CREATE SINK s WITH (type = 'webhook', {options})")).concat();
        assert_eq!(sink("url_env = 'EPZILLA_SECRET_HOOK', token_env = 'EPZILLA_SECRET_T'"), "");
        assert_eq!(
            sink("url = 'http://h', token = 'x'"),
            "token: a secret comes from the environment: write `token_env`"
        );
        assert_eq!(sink("url = 'http://[::1]', url_env = 'EPZILLA_SECRET_HOOK'"), "s: remove one");
        assert!(sink("url = 'http://h:99999/'").contains("a port is"));
        assert!(sink("url = 'http://u:p@h/'").contains("keep secrets out"));
        assert!(sink("url = 'http://h', token_env = 'HOME'").contains("starts with EPZILLA_SECRET_"));
    }

    #[test]
    fn what_is_missing_or_misspelt_is_named() {
        assert_eq!(
            mistakes("CREATE STREAM e (n INT) WITH (source = 'kafka', brokers = 'h:1')"),
            ["e: add `topic = '...'`"]
        );
        assert_eq!(mistakes("CREATE STREAM e (n INT) WITH (topic = 't')"), ["e: write `source = 'nats'`"]);
        let rules = "CREATE STREAM e (n INT); CREATE TRIGGER t WITH (sink = 'pagr') AS SELECT n FROM e;
                     CREATE SINK pager WITH (type = 'nats', url = 'nats://a,nats://b', subject = 's')";
        assert_eq!(mistakes(rules), ["'pagr': did you mean `pager`?"]);
        assert_eq!(mistakes(&rules.replace("pagr", "PAGER")), [""; 0]);
        assert_eq!(mistakes(&rules.replace("TRIGGER", "VIEW")).len(), 1);
    }
}
