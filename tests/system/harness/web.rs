//! A client of the HTTP API, and an endpoint for webhooks.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use serde_json::Value;

use super::System;

#[allow(deprecated, reason = "it is the provider that the product uses")]
pub fn client() -> ClientBuilder {
    _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().tls_certs_only([])
}

pub struct Web {
    pub client: Client,
    pub url: String,
}

impl Web {
    pub fn of(system: &System) -> Self {
        Self { client: client().build().unwrap(), url: system.status()["http"].as_str().unwrap().into() }
    }

    pub fn secured(system: &System) -> Self {
        let authority = reqwest::Certificate::from_pem(system.read("keys/authority.pem").as_bytes()).unwrap();
        Self { client: client().tls_certs_only([authority]).build().unwrap(), ..Self::of(system) }
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    pub fn delete(&self, path: &str) -> RequestBuilder {
        self.client.delete(format!("{}{path}", self.url))
    }

    pub fn post(&self, path: &str, body: impl Into<Vec<u8>>) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).body(body.into())
    }
}

pub trait Ask {
    /// The body, which must be JSON.
    fn expect(self, status: u16) -> Value;
    fn refused(self, status: u16, cause: &str);
}

impl Ask for RequestBuilder {
    #[track_caller]
    fn expect(self, status: u16) -> Value {
        let response = self.send().unwrap();
        let (found, text) = (response.status().as_u16(), response.text().unwrap());
        assert_eq!(found, status, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    fn refused(self, status: u16, cause: &str) {
        let problem = self.expect(status);
        assert!(problem["error"].as_str().unwrap().contains(cause), "{problem}");
    }
}

#[derive(Clone)]
pub struct Call {
    pub at: Instant,
    /// With the query.
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub was_taken: bool,
}

#[derive(Default)]
pub struct Calls {
    pub all: Vec<Call>,
    /// The status and any headers of the answer, while it is not 200.
    pub refusal: Option<&'static str>,
    responder: Option<Arc<Responder>>,
}

/// Gives the status with any headers, and the body.
type Responder = dyn Fn(&Call) -> (&'static str, String) + Send + Sync;

impl Call {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Hook {
    pub url: String,
    pub calls: Arc<Mutex<Calls>>,
}

impl Hook {
    pub fn start() -> Self {
        let (listener, calls) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Calls>>::default());
        let hook = Self { url: format!("http://{}/alerts", listener.local_addr().unwrap()), calls: calls.clone() };
        std::thread::spawn(move || {
            for (stream, calls) in listener.incoming().flatten().zip(std::iter::repeat(calls)) {
                std::thread::spawn(move || {
                    let mut reader = BufReader::new(stream);
                    while answer(&mut reader, &calls).is_some() {}
                });
            }
        });
        hook
    }

    pub fn refuse(&self, refusal: Option<&'static str>) {
        self.calls.lock().unwrap().refusal = refusal;
    }

    pub fn respond(&self, responder: impl Fn(&Call) -> (&'static str, String) + Send + Sync + 'static) {
        self.calls.lock().unwrap().responder = Some(Arc::new(responder));
    }

    /// Once there are so many.
    #[track_caller]
    pub fn bodies(&self, count: usize) -> Vec<Value> {
        super::wait_until("the receiver has them", || self.all().iter().filter(|it| it.was_taken).count() >= count);
        self.all().iter().filter(|call| call.was_taken).map(Call::json).collect()
    }

    pub fn all(&self) -> Vec<Call> {
        self.calls.lock().unwrap().all.clone()
    }

    /// What a receiver keeps that honours the key.
    pub fn taken(&self) -> Vec<String> {
        let (calls, mut seen) = (self.all(), std::collections::BTreeSet::new());
        calls
            .into_iter()
            .filter(|it| it.was_taken && seen.insert(it.headers["idempotency-key"].clone()))
            .map(|it| it.body)
            .collect()
    }
}

fn answer(reader: &mut BufReader<TcpStream>, calls: &Mutex<Calls>) -> Option<()> {
    let mut head = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = head.next()?.split(' ').nth(1)?.into();
    let headers: BTreeMap<String, String> = head
        .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into())))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let call = Call { at: Instant::now(), path, headers, body: String::from_utf8(body).unwrap(), was_taken: false };
    let (refusal, responder) = calls.lock().map(|calls| (calls.refusal, calls.responder.clone())).unwrap();
    let (status, body) = responder.map_or((refusal.unwrap_or("200 OK"), String::new()), |responder| responder(&call));
    calls.lock().unwrap().all.push(Call { was_taken: status.starts_with('2'), ..call });
    reader
        .get_mut()
        .write_all(format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
        .ok()
}

/// One on which nothing listens at present.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
