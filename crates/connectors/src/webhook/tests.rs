use serde_json::{Value, json};

use super::template::{Language, Template};
use crate::tests::{HOSTILE, alert};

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
fn a_template_and_its_headers_are_checked_with_the_sql() {
    let sink = |options: &str| crate::tests::sink(&format!("type = 'webhook', url = 'http://h', {options}")).concat();
    assert_eq!(sink(r#"body = '{"a": {{row.n}}}', 'header.X-Key_env' = 'EPZILLA_SECRET_K'"#), "");
    assert_eq!(sink("body = '{{trigger}} fired', 'header.Content-Type' = 'text/plain'"), "");
    for (options, advice) in [
        ("body = '{{trigger}} fired'", "write valid JSON"),
        (r#"body = '{"a": 1{{row.n}}}'"#, "write valid JSON"),
        (r#"body = '{ {{row.n}}: 1}'"#, "write valid JSON"),
        (r#"body = '"\{{row.n}}"'"#, "write valid JSON"),
        (r#"body = '"{{card}}"'"#, "there is no {{card}}"),
        (r#"body = '"{{row.card"'"#, "close each"),
        ("body = '<a>{{id}}</a>', 'header.Content-Type' = 'text/xml'", "a body's Content-Type is"),
        ("'header.a b' = 'c'", "no header that can be set"),
        ("'header.Content-Length' = '1'", "no header that can be set"),
        ("'header.Authorization' = 'Bearer x'", "comes from the environment"),
        ("'header.X-Key_env' = 'HOME'", "starts with EPZILLA_SECRET_"),
    ] {
        assert!(sink(options).contains(advice), "{options}: {}", sink(options));
    }
}

#[test]
fn a_value_stays_text_wherever_it_stands() {
    let fill = |text, language| Template::parse(text, language).unwrap().fill(&alert(&[("team", "a")], HOSTILE, 7));
    let body = r#"{"text": "\"{{row.key}}\" has {{ row.N }}{{row.none}}", "all": {{row}}, "key": {{row.key}},
                   "team": {{labels.team}}, "none": {{labels.none}}}"#;
    let expected = json!({
        "text": format!("\"{HOSTILE}\" has 7"), "all": {"key": HOSTILE, "n": 7}, "key": HOSTILE, "team": "a", "none": null
    });
    assert_eq!(serde_json::from_str::<Value>(&fill(body, Language::Json)).unwrap(), expected);
    let form = fill("a={{row.key}}&b=1", Language::Form);
    let pairs = Vec::from_iter(form_urlencoded::parse(form.as_bytes()));
    assert_eq!(pairs, [("a".into(), HOSTILE.into()), ("b".into(), "1".into())]);
    assert!(!fill("{{row.key}}", Language::Header).contains(['\r', '\n']));
    let chat = fill(r#""{{row.key | chat}}""#, Language::Json);
    assert!(!chat.contains("<!channel>") && !chat.contains("@here"), "{chat}");
}
