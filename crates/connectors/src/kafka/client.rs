//! What sinks and sources share of librdkafka: its settings, its log, and the tokens of OAUTHBEARER.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use tokio::runtime::Handle;

use super::PROPERTIES;
use crate::failure::Result;
use crate::http::{self, Endpoint};
use crate::options::Options;
use crate::tls;

/// For a token that does not say how long it lasts.
const TOKEN_LIFETIME: Duration = Duration::from_hours(1);
/// librdkafka may try a broker again 20 times a second.
const WARN_EVERY: Duration = Duration::from_secs(5);

/// `defaults` give way to the user's properties.
pub fn config(options: &Options, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
    let (mut config, login) = (ClientConfig::new(), options.login()?);
    let has_sasl = login.is_some() || options.says("mechanism", "oauthbearer");
    let has_tls = options.says("tls", "true") || options.get("ca_file").or(options.get("cert_file")).is_some();
    let protocol = [["plaintext", "ssl"], ["sasl_plaintext", "sasl_ssl"]][usize::from(has_sasl)][usize::from(has_tls)];
    config.set("bootstrap.servers", options.get("brokers").unwrap_or_default()).set("client.id", "epzilla");
    config.set("security.protocol", protocol).set_log_level(RDKafkaLogLevel::Info);
    if has_sasl {
        config.set("sasl.mechanism", options.get("mechanism").unwrap_or("plain").to_uppercase());
    }
    if let Some((user, password)) = login.filter(|_| options.get("token_url").is_none()) {
        config.set("sasl.username", user).set("sasl.password", password);
    }
    if let Some(authorities) = options.file("ca_file")? {
        config.set("ssl.ca.pem", authorities);
    }
    if let Some(certificate) = options.file("cert_file")? {
        config.set("ssl.certificate.pem", certificate).set("ssl.key.pem", tls::key(options)?);
    }
    defaults.iter().for_each(|&(name, value)| _ = config.set(name, value));
    for name in options.family(PROPERTIES) {
        config.set(name, options.secret(&format!("{PROPERTIES}{name}"))?.unwrap_or_default());
    }
    Ok(config)
}

/// The error's own text quotes the value, which may be a secret.
pub fn unusable(error: KafkaError) -> String {
    let cause = if let KafkaError::ClientConfig(_, cause, ..) = error { cause } else { error.to_string() };
    let help =
        if cfg!(feature = "kafka-tls") { "" } else { "; TLS, SCRAM and OAUTHBEARER need `--features kafka-tls`" };
    format!("cannot set up the client: {cause}{help}")
}

/// librdkafka tries again by itself, so a call only times out. The cause is in what it has reported meanwhile.
pub struct Context {
    cause: Mutex<Option<String>>,
    warned: Mutex<Option<Instant>>,
    tokens: Tokens,
}

enum Tokens {
    Fixed(String),
    /// By OAuth's client credentials, with this form.
    Issued(Box<Endpoint>, String, Handle),
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    /// Some issuers write it as a string.
    #[serde(default)]
    expires_in: serde_json::Value,
}

impl Context {
    pub fn new(options: &Options) -> Result<Arc<Self>> {
        let tokens = match options.get("token_url") {
            Some(url) => {
                let mut form = form_urlencoded::Serializer::new(String::new());
                form.append_pair("grant_type", "client_credentials")
                    .extend_pairs(options.get("scope").map(|it| ("scope", it)));
                Tokens::Issued(Endpoint::at(url, options)?.into(), form.finish(), Handle::current())
            }
            None => Tokens::Fixed(options.secret("token")?.unwrap_or_default()),
        };
        Ok(Self { cause: Mutex::default(), warned: Mutex::default(), tokens }.into())
    }

    /// With the cause that has been reported since the last call, if any.
    pub fn explain(&self, error: &KafkaError) -> String {
        self.cause.lock().take().map_or_else(|| error.to_string(), |cause| format!("{cause} ({error})"))
    }

    fn may_warn(&self) -> bool {
        let mut warned = self.warned.lock();
        let is_due = warned.is_none_or(|at| at.elapsed() >= WARN_EVERY);
        if is_due {
            *warned = Some(Instant::now());
        }
        is_due
    }

    /// Blocks.
    fn token(&self) -> Result<(String, Duration)> {
        let (endpoint, form, runtime) = match &self.tokens {
            Tokens::Fixed(token) => return Ok((token.clone(), TOKEN_LIFETIME)),
            Tokens::Issued(endpoint, form, runtime) => (endpoint, form, runtime),
        };
        let request = endpoint.request(Method::POST, endpoint.url.clone()).body(form.clone());
        let answer = runtime.block_on(http::send(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")))?;
        let issued = serde_json::from_slice(&endpoint.judge(answer, &[])?);
        let Issued { access_token, expires_in } = issued.map_err(|_| "its answer has no `access_token`")?;
        let seconds = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok());
        Ok((access_token, seconds.map_or(TOKEN_LIFETIME, |seconds| Duration::from_secs(seconds.min(u32::MAX.into())))))
    }
}

/// For librdkafka, which takes its context by value.
#[derive(Clone)]
pub struct Shared(pub Arc<Context>);

impl ClientContext for Shared {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match level {
            RDKafkaLogLevel::Debug | RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice => {
                tracing::debug!("Kafka: {message}")
            }
            _ if facility == "CONFWARN" => tracing::debug!("Kafka: {message}"),
            _ if self.0.may_warn() => tracing::warn!("Kafka: {message:?}"),
            _ => tracing::debug!("Kafka: {message:?}"),
        }
    }

    /// A refused login says more than the lost connections that follow it.
    fn error(&self, error: KafkaError, reason: &str) {
        let mut cause = self.0.cause.lock();
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::PartitionEOF | RDKafkaErrorCode::AllBrokersDown) => {}
            Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL) => *cause = Some(reason.into()),
            _ => _ = cause.get_or_insert_with(|| reason.into()),
        }
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> std::result::Result<OAuthToken, Box<dyn Error>> {
        let (token, lifetime) = self.0.token().map_err(|failure| format!("`token_url`: {}", failure.message))?;
        let lifetime_ms = (SystemTime::now().duration_since(UNIX_EPOCH)? + lifetime).as_millis() as i64;
        Ok(OAuthToken { token, principal_name: "epzilla".into(), lifetime_ms })
    }
}

impl ConsumerContext for Shared {}
