//! Connects and logs in to a NATS server.

use async_nats::jetstream::{self, Context};
use async_nats::{ConnectOptions, ServerAddr};

use crate::failure::Result;
use crate::options::{Options, unescape};
use crate::tls;

pub async fn connect(options: &Options) -> Result<Context> {
    let urls = options.secret("url")?.unwrap_or_default();
    let servers = urls
        .split(',')
        .map(str::parse)
        .collect::<std::io::Result<Vec<ServerAddr>>>()
        .map_err(|_| "its URL is not valid")?;
    let mut client = ConnectOptions::new().name("epzilla");
    // A server may ask for TLS whatever the scheme. The client then trusts the host's authorities by itself.
    let tls = tls::config(options, options.get("cert_file").is_none())?;
    if options.get("ca_file").or(options.get("cert_file")).is_some() {
        client = client.tls_client_config(tls).require_tls(true);
    }
    if let Some(creds) = options.secret("creds")? {
        client = client.credentials(&creds).map_err(|_| "`creds_env` does not hold the content of a .creds file")?;
    } else if let Some(token) = options.secret("token")? {
        client = client.token(token);
    } else if let Some((user, password)) = options.login()? {
        client = client.user_and_password(user, password);
    } else if let Some(server) = servers.iter().find(|server| server.username().is_some()) {
        client = match (unescape(server.username().unwrap_or_default()), server.password()) {
            (user, Some(password)) => client.user_and_password(user, unescape(password)),
            (token, None) => client.token(token),
        };
    }
    Ok(jetstream::new(client.connect(servers).await.map_err(|cause| format!("cannot connect to NATS: {cause}"))?))
}
