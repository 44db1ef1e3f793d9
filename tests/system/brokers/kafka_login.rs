//! TLS and SASL, which librdkafka's mock cluster lacks. The server here speaks Kafka's protocol only up to the login, and
//! refuses that with a message that quotes it.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use crate::harness::System;
use crate::harness::web::Hook;

const SASL_HANDSHAKE: i16 = 17;
const API_VERSIONS: i16 = 18;
const SASL_AUTHENTICATE: i16 = 36;
const UNSUPPORTED_VERSION: i16 = 35;
const AUTHENTICATION_FAILED: i16 = 58;

fn converse(mut line: impl Read + Write) -> io::Result<()> {
    let shorts = |all: &[i16]| Vec::from_iter(all.iter().flat_map(|short| short.to_be_bytes()));
    loop {
        let mut length = [0; 4];
        line.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        line.read_exact(&mut request)?;
        let short = |at: usize| i16::from_be_bytes([request[at], request[at + 1]]);
        let body = match (short(0), short(2)) {
            // No error, and a list of 6 calls, each with its least and greatest version.
            (API_VERSIONS, 0) => {
                shorts(&[0, 0, 6, 0, 0, 7, 1, 0, 11, 3, 0, 2, 11, 0, 0, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0])
            }
            (API_VERSIONS, _) => shorts(&[UNSUPPORTED_VERSION, 0, 0]),
            (SASL_HANDSHAKE, _) => shorts(&[0, 0, 0]),
            _ => {
                let login = String::from_utf8_lossy(&request[14 + short(8) as usize..]).replace(char::is_control, "|");
                [shorts(&[AUTHENTICATION_FAILED, login.len() as i16]), login.into(), vec![0; 4]].concat()
            }
        };
        line.write_all(&[&(body.len() as u32 + 4).to_be_bytes(), &request[4..8], &body].concat())?;
    }
}

/// It asks for a client's certificate.
#[allow(deprecated, reason = "the other provider takes minutes to build")]
fn serve(system: &System) -> u16 {
    let (certificate, mut roots) =
        (|name| CertificateDer::from_pem_file(system.path(name)).unwrap(), RootCertStore::empty());
    roots.add(certificate("ca.pem")).unwrap();
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(verifier);
    let key = PrivateKeyDer::from_pem_file(system.path("server.key")).unwrap();
    let (config, listener) = (
        Arc::new(config.with_single_cert(vec![certificate("server.pem")], key).unwrap()),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let line = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            std::thread::spawn(move || converse(line));
        }
    });
    port
}

#[test]
fn certificates_and_tokens_reach_the_broker_and_a_failed_login_shows_its_cause() {
    let (mut system, issuer) = (System::with_settings(""), Hook::start());
    system.environment.push(("EPZILLA_SECRET_P", "pw"));
    let system = system.started("");
    system.write_certificates();
    issuer.respond(|_| ("200 OK", r#"{"access_token": "t0ken", "expires_in": 600}"#.into()));
    let common = format!(
        "brokers = '127.0.0.1:{}', topic = 't', tls = true, user = 'ann', password_env = 'EPZILLA_SECRET_P'",
        serve(&system)
    );
    let trusted = format!("{common}, ca_file = 'ca.pem', cert_file = 'client.pem', key_file = 'client.key'");
    let oauth = format!("{trusted}, mechanism = 'oauthbearer', token_url = '{}', scope = 'a b'", issuer.url);
    system.apply(&format!(
        "CREATE STREAM unknown (n INT) WITH (source = 'kafka', {common});
         CREATE STREAM plain (n INT) WITH (source = 'kafka', {trusted});
         CREATE STREAM token (n INT) WITH (source = 'kafka', {oauth});
         CREATE SINK out WITH (type = 'kafka', {oauth})"
    ));
    for cause in ["certificate verify failed", "|ann|pw", "auth=Bearer t0ken"] {
        system.until_problem(cause);
    }
    system.attempt("sink test out").expect(1, &["auth=Bearer t0ken"]);
    let asked = &issuer.all()[0];
    assert_eq!(
        [&asked.body, &asked.headers["authorization"]],
        ["grant_type=client_credentials&scope=a+b", "Basic YW5uOnB3"]
    );
}
