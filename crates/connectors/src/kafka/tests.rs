use crate::tests::{sink, stream};

#[test]
fn the_options_are_checked_in_every_build() {
    assert_eq!(stream("source = 'kafka', brokers = 'h:1'"), ["e: add `topic = '...'`"]);
    assert_eq!(stream("source = 'kafka', brokers = 'h:1', topic = 't', partition_timeout = '2s', tls = true"), [""; 0]);
    assert_eq!(
        sink("type = 'kafka', brokers = 'h:1', topic = 't', mechanism = 'gssapi'"),
        ["'gssapi': write one of plain, scram-sha-256, scram-sha-512"]
    );
}
