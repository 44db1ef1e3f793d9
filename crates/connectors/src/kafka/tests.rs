use crate::tests::{sink, stream};

#[test]
fn the_options_are_checked_in_every_build() {
    assert_eq!(stream("source = 'kafka', brokers = 'h:1'"), ["e: add `topic = '...'`"]);
    assert_eq!(stream("source = 'kafka', brokers = 'h:1', topic = 't', partition_timeout = '2s', tls = true"), [""; 0]);
    assert_eq!(
        sink("type = 'kafka', brokers = 'h:1', topic = 't', mechanism = 'gssapi'"),
        ["'gssapi': write one of plain, scram-sha-256, scram-sha-512, oauthbearer"]
    );
}

#[test]
fn a_property_passes_unless_it_breaks_a_guarantee_reaches_into_the_host_or_holds_a_secret() {
    let with = |more: &str| stream(&format!("source = 'kafka', brokers = 'h:1', topic = 't', {more}")).concat();
    assert_eq!(with("'properties.client.rack' = 'a', 'properties.ssl.key.password_env' = 'EPZILLA_SECRET_K'"), "");
    assert!(with("'properties.auto.offset.reset' = 'latest'").contains("the guarantees depend"));
    for name in ["plugin.library.paths", "sasl.kerberos.kinit.cmd", "ssl.key.location", "SSL.Engine.Location"] {
        assert!(with(&format!("'properties.{name}' = 'x'")).contains("reaches into the host"), "{name}");
    }
    assert!(with("'properties.sasl.password' = 'x'").contains("comes from the environment"));
    assert!(with("mechanism = 'oauthbearer'").contains("together with `token_url`"));
}
