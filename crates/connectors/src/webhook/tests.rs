use std::time::SystemTime;

use super::sink::pause;

#[test]
fn a_secret_has_no_place_in_the_sql() {
    let sink = |options: &str| crate::tests::sink(&format!("type = 'webhook', {options}")).concat();
    assert_eq!(sink("url_env = 'EPZILLA_SECRET_HOOK', token_env = 'EPZILLA_SECRET_T'"), "");
    assert_eq!(sink("url = 'http://h', token = 'x'"), "token: a secret comes from the environment: write `token_env`");
    assert_eq!(sink("url = 'http://[::1]', url_env = 'EPZILLA_SECRET_HOOK'"), "s: remove one");
    assert!(sink("url = 'http://h:99999/'").contains("a port is"));
    assert!(sink("url = 'http://u:p@h/'").contains("keep secrets out"));
    assert!(sink("url = 'http://h', token_env = 'HOME'").contains("starts with EPZILLA_SECRET_"));
}

#[test]
fn retry_after_is_in_seconds_or_a_date() {
    let pauses = ["7", "Thu, 01 Jan 1970 00:01:00 GMT", "soon", "-1"].map(|text| pause(text, SystemTime::UNIX_EPOCH));
    assert_eq!(pauses.map(|pause| pause.map(|it| it.as_secs())), [Some(7), Some(60), None, None]);
}
