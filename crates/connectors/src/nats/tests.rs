use crate::tests::{sink, stream};

#[test]
fn each_server_is_checked() {
    let servers = |urls: &str| sink(&format!("type = 'nats', url = '{urls}', subject = 's'"));
    assert_eq!(servers("nats://a,tls://b:4222"), [""; 0]);
    assert_eq!(servers("nats://a,b"), ["'nats://a,b': write nats://HOST or tls://HOST"]);
}

#[test]
fn only_a_source_may_have_wildcards_in_its_subject() {
    assert_eq!(stream("source = 'nats', url = 'nats://a', stream = 'S', subject = 'a.*'"), [""; 0]);
    assert_eq!(
        sink("type = 'nats', url = 'nats://a', subject = 'a.*'"),
        ["'a.*': name one subject, without wildcards"]
    );
}
