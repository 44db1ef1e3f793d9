//! Accepts connections, under TLS if there are keys. A slow, idle or broken one costs only itself.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::host::Connection;
use epzilla_common::security::Keys;
use epzilla_common::{Activity, Connections};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(5);
/// Also how long an idle connection is kept.
const HEAD_WITHIN: Duration = Duration::from_secs(30);
/// For a request's head, and for what waits to be written.
const BUFFER_BYTES: usize = 64 << 10;

pub async fn serve(
    listener: std::net::TcpListener,
    mut connections: Connections,
    keys: Option<Arc<Keys>>,
    routes: axum::Router,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let (keys, routes) = (keys.clone(), routes.clone());
                connections.spawn(|activity| async move { _ = converse(stream, activity, keys, routes).await });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept an HTTP connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(
    stream: TcpStream,
    activity: Activity,
    keys: Option<Arc<Keys>>,
    routes: axum::Router,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut line: Box<dyn Connection> = Box::new(stream);
    if let Some(keys) = keys {
        line = timeout(HANDSHAKE_WITHIN, keys.shake_hands(line)).await??;
    }
    let routes = TowerToHyperService::new(routes);
    let answer = service_fn(move |mut request: hyper::Request<_>| {
        activity.touch();
        request.extensions_mut().insert(activity.clone());
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_WITHIN).max_buf_size(BUFFER_BYTES);
    http.serve_connection(TokioIo::new(line), answer).await.map_err(io::Error::other)
}
