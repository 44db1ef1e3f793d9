//! Posts one alert a request. Any answer but a 2xx is a failure, and no redirect is followed.

use std::error::Error;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::future::BoxFuture;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder};

use crate::connector::{Outgoing, Sink};
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::tls;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// Reading a short answer to its end keeps the connection.
const MOST_ANSWER_BYTES: u64 = 64 << 10;

pub fn open(options: &Options) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async { Ok(Box::new(Webhook::new(options)?) as _) })
}

struct Webhook(RequestBuilder);

impl Webhook {
    fn new(options: &Options) -> Result<Self> {
        tls::install_provider();
        let url = options.secret("url")?.unwrap_or_default();
        let mut client = Client::builder().redirect(Policy::none()).timeout(ANSWER_WITHIN).user_agent("epzilla");
        if url.starts_with("http://") {
            // It then works on a host that has no certificates.
            client = client.tls_certs_only([]);
        }
        let mut request = client.build().map_err(explain)?.post(url).header(CONTENT_TYPE, "application/json");
        if let Some(token) = options.secret("token")? {
            request = request.bearer_auth(token);
        } else if let Some((user, password)) = options.login()? {
            request = request.basic_auth(user, Some(password));
        }
        Ok(Self(request))
    }
}

#[async_trait]
impl Sink for Webhook {
    async fn deliver(&mut self, alerts: &[Outgoing]) -> Result<usize> {
        let request = self.0.try_clone().ok_or("its URL or its token cannot stand in a request")?;
        let answer = request
            .header("idempotency-key", &alerts[0].id)
            .body(alerts[0].body.clone())
            .send()
            .await
            .map_err(explain)?;
        let (status, asked) =
            (answer.status(), answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()));
        let retry_after = asked.and_then(|text| pause(text, SystemTime::now())).unwrap_or_default();
        if answer.content_length().is_some_and(|bytes| bytes <= MOST_ANSWER_BYTES) {
            _ = answer.bytes().await;
        }
        let failure =
            || Failure { message: format!("the endpoint answers {status} to the alert {}", alerts[0].id), retry_after };
        if status.is_success() { Ok(1) } else { Err(failure()) }
    }
}

/// Without the URL, which may be a secret.
fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// What a `Retry-After` header asks for.
pub fn pause(retry_after: &str, now: SystemTime) -> Option<Duration> {
    let seconds = retry_after.trim().parse().ok().map(Duration::from_secs);
    seconds.or_else(|| httpdate::parse_http_date(retry_after.trim()).ok()?.duration_since(now).ok())
}
