//! One HTTP endpoint, and what its answers mean. No redirect is followed.

use std::error::Error;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::options::rule::{self, Rule, URL_ENV, Verdict};
use crate::tls;

pub const URL: &[Rule] = &[Rule::required("url", url), URL_ENV];

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const MOST_ANSWER_BYTES: usize = 4 << 20;
const MOST_EXPLANATION_BYTES: usize = 400;
/// To blank out a shorter one would garble the text, and give it away.
const LEAST_SECRET_BYTES: usize = 4;
/// They are about what was sent. Any other answer would be the same for every alert, or may change.
const REFUSALS: [u16; 5] = [400, 409, 413, 422, 431];

pub fn url(text: &str) -> Verdict {
    rule::url(text, ["http://", "https://"])
}

pub struct Endpoint {
    client: Client,
    pub url: Url,
    token: Option<String>,
    login: Option<(String, String)>,
    /// An answer may quote them.
    secrets: Vec<String>,
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
    retry_after: Duration,
}

impl Endpoint {
    /// With the options `url`, `token_env`, `user` and `password_env`, and those of TLS.
    pub fn new(options: &Options) -> Result<Self> {
        Self::at(&options.secret("url")?.unwrap_or_default(), options)
    }

    pub fn at(url: &str, options: &Options) -> Result<Self> {
        let url: Url = url.parse().map_err(|cause| format!("its URL is not valid: {cause}"))?;
        let client = Client::builder().redirect(Policy::none()).timeout(ANSWER_WITHIN).user_agent("epzilla");
        let client = client.tls_backend_preconfigured(tls::config(options, url.scheme() == "http")?);
        let mut secrets = options.secrets();
        if options.get("url_env").is_some() {
            secrets.extend([url.path().to_owned(), url.query().unwrap_or_default().to_owned()]);
        }
        secrets.retain(|secret| secret.len() >= LEAST_SECRET_BYTES);
        let (token, login) = (options.secret("token")?, options.login()?);
        Ok(Self { client: client.build().map_err(explain)?, url, token, login, secrets })
    }

    /// Its address with more steps in the path.
    pub fn below(&self, steps: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(steps);
        }
        url
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        match (self.client.request(method, url), &self.token, &self.login) {
            (request, Some(token), _) => request.bearer_auth(token),
            (request, None, Some((user, password))) => request.basic_auth(user, Some(password)),
            (request, None, None) => request,
        }
    }

    pub async fn post(&self, json: &Value) -> Result<Answer> {
        let request = self.request(Method::POST, self.url.clone()).header(CONTENT_TYPE, "application/json");
        send(request.body(json.to_string())).await
    }

    /// Anything but a 2xx is a failure. An answer that has one of the words of `about_all` is no refusal of one alert.
    pub fn judge(&self, answer: Answer, about_all: &[&str]) -> Result<Vec<u8>> {
        let Answer { status, body, retry_after } = answer;
        if status.is_success() {
            return Ok(body);
        }
        let text =
            self.secrets.iter().fold(String::from_utf8_lossy(&body).into_owned(), |text, it| text.replace(it, "***"));
        let text =
            Vec::from_iter(text[..text.floor_char_boundary(MOST_EXPLANATION_BYTES)].split_whitespace()).join(" ");
        let is_refusal =
            REFUSALS.contains(&status.as_u16()) && !about_all.iter().any(|words| text.to_lowercase().contains(words));
        let message = format!("the endpoint answers {status}{}{text}", if text.is_empty() { "" } else { ": " });
        Err(Failure { message, retry_after, is_refusal })
    }
}

/// The status counts even if the body is cut off.
pub async fn send(request: RequestBuilder) -> Result<Answer> {
    let mut answer = request.send().await.map_err(explain)?;
    let asked = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let retry_after = asked.and_then(|text| pause(text, SystemTime::now())).unwrap_or_default();
    let mut body = Vec::new();
    while body.len() < MOST_ANSWER_BYTES
        && let Ok(Some(chunk)) = answer.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    Ok(Answer { status: answer.status(), body, retry_after })
}

/// Without the URL, which may be a secret.
fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// What a `Retry-After` header asks for.
fn pause(retry_after: &str, now: SystemTime) -> Option<Duration> {
    let seconds = retry_after.trim().parse().ok().map(Duration::from_secs);
    seconds.or_else(|| httpdate::parse_http_date(retry_after.trim()).ok()?.duration_since(now).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_in_seconds_or_a_date() {
        let pauses = ["7", "Thu, 01 Jan 1970 00:01:00 GMT", "soon", "-1"].map(|it| pause(it, SystemTime::UNIX_EPOCH));
        assert_eq!(pauses.map(|pause| pause.map(|it| it.as_secs())), [Some(7), Some(60), None, None]);
    }
}
