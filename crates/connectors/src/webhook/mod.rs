//! Webhooks: a sink that posts each alert to an HTTP endpoint, as its JSON or through a template.

mod template;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use epzilla_model::Name;
use futures::future::BoxFuture;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use template::{Language, Template};

use crate::connector::{Connector, Receiver, Sink, SinkKind};
use crate::failure::Result;
use crate::http::{self, Endpoint};
use crate::options::rule::{Conflict, LOGIN, Rule, TOKEN};
use crate::options::{Options, Rules};
use crate::sink::{self, Outgoing};
use crate::tls;

pub const CONNECTOR: Connector = Connector {
    name: "webhook",
    sink: Some(SinkKind {
        rules: Rules { groups: &[http::URL, OWN, LOGIN, tls::RULES, sink::RULES, sink::CONCURRENT], conflict },
        open,
        receiver: Receiver::Program,
        concurrency: sink::CONCURRENCY,
        batch: 1,
        rate: None,
    }),
    source: None,
};

const HEADER: &str = "header.";
const OWN: &[Rule] = &[
    Rule::optional("body", |_| Ok(())),
    Rule::optional(HEADER, |text| Template::parse(text, Language::Header).map(drop)),
    TOKEN,
];
/// They frame the request.
const NOT_TO_BE_SET: [&str; 5] = ["connection", "content-length", "te", "transfer-encoding", "upgrade"];

struct Webhook {
    endpoint: Endpoint,
    body: Option<Template>,
    headers: Vec<(HeaderName, Template)>,
}

fn conflict(options: &Options) -> Option<Conflict> {
    if let Some(name) =
        options.family(HEADER).find(|it| it.parse::<HeaderName>().is_err() || NOT_TO_BE_SET.contains(it))
    {
        return Some((HEADER, format!("`{name}` is no header that can be set")));
    } else if options.get("header.authorization").is_some() {
        return Some((HEADER, "a secret comes from the environment: write `'header.Authorization_env'`".into()));
    }
    body(options).err().map(|help| ("body", help))
}

fn body(options: &Options) -> std::result::Result<Option<Template>, String> {
    let media_type = options.get("header.content-type").unwrap_or("application/json");
    options.get("body").map(|text| Template::parse(text, Language::of(media_type)?)).transpose()
}

/// The columns that the placeholders name, each after its option.
pub fn template_columns(options: &Options) -> Vec<(String, Name)> {
    let mut named = Vec::new();
    for (option, text) in options.0.iter().filter(|(option, _)| *option == "body" || option.starts_with(HEADER)) {
        if let Ok(template) = Template::parse(text, Language::Text) {
            named.extend(template.columns().map(|column| (option.clone(), column.clone())));
        }
    }
    named
}

fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async {
        let header = |name: &str| -> Result<_> {
            let template = match options.get(&format!("{HEADER}{name}")) {
                Some(text) => Template::parse(text, Language::Header)?,
                None => Template::literal(options.secret(&format!("{HEADER}{name}"))?.unwrap_or_default()),
            };
            Ok((name.parse()?, template))
        };
        let headers = options.family(HEADER).map(header).collect::<Result<_>>()?;
        Ok(Box::new(Webhook { endpoint: Endpoint::new(options)?, body: body(options)?, headers }) as _)
    })
}

#[async_trait]
impl Sink for Webhook {
    async fn deliver(&self, alerts: &[Outgoing]) -> Result<usize> {
        let (alert, mut headers) = (&alerts[0], HeaderMap::new());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert("idempotency-key", alert.delivery_id().parse()?);
        for (name, template) in &self.headers {
            let value = HeaderValue::from_bytes(template.fill(alert).as_bytes());
            headers.insert(name, value.map_err(|_| format!("the header {name} has a control character"))?);
        }
        let body = self.body.as_ref().map_or_else(|| alert.json.clone(), |template| template.fill(alert).into());
        let request = self.endpoint.request(Method::POST, self.endpoint.url.clone()).headers(headers).body(body);
        self.endpoint.judge(http::send(request).await?, &[]).map(|_| 1)
    }
}
