use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::host::Host;
use crate::{SystemId, service};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Double {
    number: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Hang {}

#[tarpc::service]
trait Sums {
    async fn double(request: Double) -> Answer<u32>;
    async fn hang(request: Hang) -> Answer<()>;
}

service!("sums" needs Member: SumsRequest => SumsResponse { Double => u32, Hang => () });

#[derive(Clone)]
struct Calculator;

impl Sums for Calculator {
    async fn double(self, _: Context, request: Double) -> Answer<u32> {
        Ok(request.number * 2)
    }

    async fn hang(self, _: Context, _: Hang) -> Answer<()> {
        std::future::pending().await
    }
}

/// The same service as a later release might have it.
#[allow(dead_code, reason = "it is only called")]
mod later {
    use super::*;

    #[derive(Clone, Debug, Serialize, Deserialize)]
    pub struct Double {
        pub number: u32,
        pub comment: Option<String>,
    }

    #[derive(Clone, Debug, Serialize, Deserialize)]
    pub struct Halve {}

    #[tarpc::service]
    pub trait Sums {
        async fn double(request: Double) -> Answer<u32>;
        async fn halve(request: Halve) -> Answer<u32>;
    }

    service!("sums" needs Member: SumsRequest => SumsResponse { Double => u32, Halve => u32 });
}

/// It expects a reply that the server does not give.
#[allow(dead_code, reason = "it is only called")]
mod mistaken {
    use super::*;

    #[derive(Clone, Debug, Serialize, Deserialize)]
    pub struct Double {
        pub number: u32,
    }

    #[tarpc::service]
    pub trait Sums {
        async fn double(request: Double) -> Answer<String>;
    }

    service!("sums" needs Member: SumsRequest => SumsResponse { Double => String });
}

/// `own` is the address under which `caller` knows its own member, if it is not the listener's.
async fn serve_as(caller: Caller, listen: SocketAddr, own: Option<SocketAddr>) -> (SocketAddr, AbortOnDropHandle<()>) {
    let listener = Host::os().network.listen(listen).await.unwrap();
    let (address, mut router) = (listener.address().unwrap(), Router::default());
    router.add(Calculator.serve(), Serve::serve);
    let serving = async move { serve(listener, own.unwrap_or(address), &caller, router).await };
    (address, AbortOnDropHandle::new(tokio::spawn(serving)))
}

async fn server(address: SocketAddr, identity: &Identity) -> (SocketAddr, AbortOnDropHandle<()>) {
    serve_as(Caller::new(Host::os(), identity.clone()), address, None).await
}

fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

#[tokio::test]
async fn a_call_that_hangs_holds_up_no_other() {
    let identity = Identity::new("a");
    let (address, _server) = server(any_port(), &identity).await;
    let caller = Caller::new(Host::os(), identity);
    let hanging = caller.call_within(address, &Hang {}, Duration::from_millis(50));
    let (hung, doubled) = tokio::join!(hanging, caller.call(address, &Double { number: 21 }));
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
        let refusal = Caller::new(Host::os(), other).call(address, &Double { number: 1 }).await.unwrap_err();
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
    assert_eq!(Caller::new(Host::os(), identity).call(address, &Double { number: 2 }).await, Ok(4));
}

#[tokio::test]
async fn what_cannot_be_read_is_refused_and_the_connection_goes_on() {
    let identity = Identity::new("a");
    let (address, _server) = server(any_port(), &identity).await;
    let caller = Caller::new(Host::os(), identity);
    let others = async {
        let unknown_method = caller.call(address, &later::Halve {}).await.unwrap_err();
        assert!(unknown_method.cause == Cause::Foreign && unknown_method.message.contains("Halve"), "{unknown_method}");
        let unknown_reply = caller.call(address, &mistaken::Double { number: 1 }).await.unwrap_err();
        assert!(unknown_reply.cause == Cause::Foreign && unknown_reply.message.contains("cannot read the reply"));
        let with_new_field = later::Double { number: 2, comment: Some("new".into()) };
        assert_eq!(caller.call(address, &with_new_field).await, Ok(4));
    };
    tokio::select! {
        biased;
        answer = caller.call_within(address, &Hang {}, Duration::from_secs(60)) => panic!("it ended with {answer:?}"),
        () = others => {}
    }
}

#[tokio::test]
async fn a_member_calls_itself_without_a_socket_for_as_long_as_it_serves() {
    // It never accepts, so only a call in process can be answered under its address.
    let silent = Host::os().network.listen(any_port()).await.unwrap();
    let (own, caller) = (silent.address().unwrap(), Caller::new(Host::os(), Identity::new("a")));
    let (address, server) = serve_as(caller.clone(), any_port(), Some(own)).await;
    assert_eq!(caller.call(address, &Ping {}).await, Ok(()));
    assert_eq!(caller.apart().call(own, &Double { number: 4 }).await, Ok(8));
    let hanging = caller.call_within(own, &Hang {}, Duration::from_secs(60));
    let (hung, ()) = tokio::join!(biased; hanging, async { drop(server) });
    assert!(hung.unwrap_err().message.contains("has stopped serving"));
    assert!(caller.own.lock().is_none());
}

#[tokio::test]
async fn a_caller_of_release_0_1_0_is_told_why_in_its_own_greeting() {
    let (address, _server) = server(any_port(), &Identity::new("a")).await;
    let (mut connection, mut answer) = (Host::os().network.connect(address).await.unwrap(), Vec::new());
    connection.write_all(b"EPZN\x01\0").await.unwrap();
    connection.read_to_end(&mut answer).await.unwrap();
    let (head, text) = answer.split_at(6);
    assert_eq!(head, [b'E', b'P', b'Z', b'N', 1, text.len() as u8]);
    assert!(String::from_utf8_lossy(text).contains("cannot work with this program of release 0.1.0"));
}
