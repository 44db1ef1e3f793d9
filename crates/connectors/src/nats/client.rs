//! Connects and logs in to a NATS server.

use async_nats::jetstream::{self, Context};
use async_nats::{ConnectOptions, ServerAddr};

use crate::failure::Result;
use crate::options::Options;
use crate::tls;

pub async fn connect(options: &Options) -> Result<Context> {
    tls::install_provider();
    let urls = options.secret("url")?.unwrap_or_default();
    let servers = urls
        .split(',')
        .map(str::parse)
        .collect::<std::io::Result<Vec<ServerAddr>>>()
        .map_err(|_| "its URL is not valid")?;
    let mut client = ConnectOptions::new().name("epzilla");
    if let Some(creds) = options.secret("creds")? {
        client = client.credentials(&creds).map_err(|_| "`creds_env` does not hold the content of a .creds file")?;
    } else if let Some(token) = options.secret("token")? {
        client = client.token(token);
    } else if let Some((user, password)) = options.login()? {
        client = client.user_and_password(user, password);
    } else if let Some(server) = servers.first()
        && let Some((user, password)) = server.username().zip(server.password())
    {
        client = client.user_and_password(user.into(), password.into());
    }
    Ok(jetstream::new(client.connect(servers).await.map_err(|cause| format!("cannot connect to NATS: {cause}"))?))
}
