//! Accepts connections, under TLS if there are keys. A slow or broken one costs only itself.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::host::Connection;
use epzilla_common::security::Keys;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Well under the usual limit of 1,024 open files, since the dispatcher needs some too. Further ones wait.
const MOST_CONNECTIONS: usize = 512;
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(5);
/// Also how long an idle connection is kept.
const HEAD_WITHIN: Duration = Duration::from_secs(30);

pub async fn serve(listener: std::net::TcpListener, keys: Option<Arc<Keys>>, routes: axum::Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, mut connections) = (TcpListener::from_std(listener)?, JoinSet::new());
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => _ = connections.spawn(converse(stream, keys.clone(), routes.clone())),
            Err(error) => {
                tracing::warn!(%error, "cannot accept an HTTP connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, keys: Option<Arc<Keys>>, routes: axum::Router) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut line: Box<dyn Connection> = Box::new(stream);
    if let Some(keys) = keys {
        line = timeout(HANDSHAKE_WITHIN, keys.shake_hands(line)).await??;
    }
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_WITHIN);
    http.serve_connection(TokioIo::new(line), TowerToHyperService::new(routes)).await.map_err(io::Error::other)
}
