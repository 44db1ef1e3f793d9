//! The SDK against mock members on loopback.

mod calls;
mod mock;
mod producer;
mod subscription;

use crate::{Client, Producer, Subscription};

#[test]
fn handles_and_their_calls_may_change_threads() {
    fn is_send<T: Send>(_: T) {}
    fn is_shared<T: Send + Sync + 'static>() {}
    is_shared::<(Client, Producer, crate::Error)>();
    _ = |client: Client, mut producer: Producer, mut alerts: Subscription<crate::Alert>| {
        is_send(Client::connect("epzilla.toml"));
        is_send(client.apply(crate::Apply::new()));
        is_send(client.alerts(crate::Subscribe::from_now()));
        is_send(producer.send("s", &()));
        is_send(producer.flush());
        is_send(alerts.next());
        is_send(alerts.stop_at_now());
    };
}
