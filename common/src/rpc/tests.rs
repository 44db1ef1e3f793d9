use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::host::Host;
use crate::{SystemId, requests};

#[derive(Serialize, Deserialize)]
struct Double(u32);

#[derive(Serialize, Deserialize)]
struct Hang;

requests! {
    Double as "double" => u32;
    Hang as "hang" => ();
}

async fn server(address: SocketAddr, identity: &Identity) -> (SocketAddr, AbortOnDropHandle<()>) {
    let listener = Host::os().network.listen(address).await.unwrap();
    let mut router = Router::default();
    router.on(&(), |(), Double(number)| async move { Ok(number * 2) });
    router.on(&(), |(), Hang| std::future::pending());
    (listener.address().unwrap(), AbortOnDropHandle::new(tokio::spawn(serve(listener, None, identity.clone(), router))))
}

fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

#[tokio::test]
async fn a_call_that_hangs_holds_up_no_other() {
    let identity = Identity::new("a");
    let (address, _server) = server(any_port(), &identity).await;
    let caller = Caller::new(Host::os(), identity);
    let hanging = caller.call_within(address, &Hang, Duration::from_millis(50));
    let (hung, doubled) = tokio::join!(hanging, caller.call(address, &Double(21)));
    assert_eq!((hung.unwrap_err().cause, doubled), (Cause::Unreachable, Ok(42)));
}

#[tokio::test]
async fn a_call_for_another_system_is_refused() {
    let identity = Identity::new("a");
    identity.adopt(SystemId(1));
    let (address, _server) = server(any_port(), &identity).await;
    let namesake = Identity::new("a");
    namesake.adopt(SystemId(2));
    for other in [Identity::new("b"), namesake] {
        let refusal = Caller::new(Host::os(), other).call(address, &Double(1)).await.unwrap_err();
        assert_eq!(refusal.cause, Cause::Foreign);
    }
}

#[tokio::test]
async fn garbage_costs_only_its_connection() {
    let identity = Identity::new("a");
    let (address, _server) = server(any_port(), &identity).await;
    let (oversized, truncated, senseless) = (b"\xff\xff\xff\xff\0\0", b"\0\0\0\x09ab", b"\0\0\0\x02ab");
    for (garbage, greets) in [(oversized, true), (truncated, true), (senseless, true), (senseless, false)] {
        let mut connection = Host::os().network.connect(address).await.unwrap();
        if greets {
            connection = greeting::offer(connection, None).await.unwrap().unwrap();
        }
        connection.write_all(garbage).await.unwrap();
        if garbage == truncated {
            connection.shutdown().await.unwrap();
        }
        assert_eq!(connection.read(&mut [0; 1]).await.unwrap_or(0), 0);
    }
    assert_eq!(Caller::new(Host::os(), identity).call(address, &Double(2)).await, Ok(4));
}
