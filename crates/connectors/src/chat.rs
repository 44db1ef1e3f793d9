//! Slack and Microsoft Teams: sinks that post each alert as a message for people, through an incoming webhook.

use async_trait::async_trait;
use epzilla_model::words::clip;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use crate::connector::{Connector, Open, Receiver, Sink, SinkKind};
use crate::failure::Result;
use crate::http::{self, Endpoint};
use crate::options::{Options, Rules};
use crate::sink::{self, Outgoing, Status};
use crate::tls;

/// The rates are what each allows one webhook.
pub const SLACK: Connector = chat("slack", 1.0, |options| open(options, slack));
pub const TEAMS: Connector = chat("teams", 4.0, |options| open(options, teams));

/// Slack advises 4,000 characters at most. Teams takes 28 KB, in which a line has some 120 bytes of markup.
const MOST_BYTES: usize = 3_500;
const MOST_LINES: usize = 60;
/// What Slack says when the webhook itself is of no use, whatever the status.
const ABOUT_ALL: &[&str] = &["invalid_token", "no_service", "no_team", "team_disabled", "channel_", "user_not_found"];

const fn chat(name: &'static str, rate: f64, open: Open<dyn Sink>) -> Connector {
    let rules = Rules::of(&[http::URL, tls::RULES, sink::RULES]);
    let sink = SinkKind { rules, open, receiver: Receiver::Chat, concurrency: 1, batch: 1, rate: Some(rate) };
    Connector { name, sink: Some(sink), source: None }
}

struct Chat {
    endpoint: Endpoint,
    message: fn(&Outgoing) -> Value,
}

fn open(options: &Options, message: fn(&Outgoing) -> Value) -> BoxFuture<'_, Result<Box<dyn Sink>>> {
    Box::pin(async move { Ok(Box::new(Chat { endpoint: Endpoint::new(options)?, message }) as _) })
}

#[async_trait]
impl Sink for Chat {
    async fn deliver(&self, alerts: &[Outgoing]) -> Result<usize> {
        self.endpoint.judge(self.endpoint.post(&(self.message)(&alerts[0])).await?, ABOUT_ALL).map(|_| 1)
    }
}

/// Text in which Slack, and the chats that take its messages, find no link with a label and nobody to notify.
pub fn harmless(text: &str) -> String {
    let mut out = String::new();
    for (at, character) in text.char_indices() {
        match character {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            // One within a word is part of an address, which people must be able to copy.
            '@' if !text[..at].ends_with(char::is_alphanumeric) => out.push_str("@\u{200b}"),
            other => out.push(other),
        }
    }
    out
}

/// The title, and one line for each column and label, as far as there is room.
fn lines(alert: &Outgoing) -> (String, Vec<(String, String)>) {
    let title = match alert.status {
        Status::Firing => format!("Alert: {}", alert.trigger()),
        Status::Resolved => format!("Resolved: {}", alert.incident_name()),
        Status::Withdrawn => format!("Withdrawn after a late event: {}", alert.trigger()),
    };
    let mut lines = alert.details();
    lines.extend(alert.labels().map(|(name, value)| (name.into(), value.into())));
    let (all, mut bytes) = (lines.len(), 0);
    lines.truncate(MOST_LINES);
    lines.retain(|(name, value)| {
        bytes += name.len() + value.len() + ": \n".len();
        bytes <= MOST_BYTES
    });
    if lines.len() < all {
        lines.push(("not shown".into(), format!("{} more", all - lines.len())));
    }
    lines.extend(alert.time.map(|time| ("time".into(), time.to_string())));
    lines.push(("id".into(), alert.id.to_string()));
    (clip(&title, 200), lines)
}

fn slack(alert: &Outgoing) -> Value {
    let (title, lines) = lines(alert);
    let text = lines.iter().fold(title, |text, (name, value)| format!("{text}\n{name}: {value}"));
    json!({"text": harmless(&text), "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false})
}

/// An Adaptive Card. Unlike other elements, a text run is not read as Markdown.
fn teams(alert: &Outgoing) -> Value {
    let (title, lines) = lines(alert);
    let run = |text: &str, weight| json!({"type": "TextRun", "text": text, "weight": weight});
    let color = if alert.status == Status::Firing { "Attention" } else { "Good" };
    let heading = json!({"type": "TextRun", "text": title, "weight": "Bolder", "size": "Medium", "color": color});
    let mut body = vec![json!({"type": "RichTextBlock", "inlines": [heading]})];
    body.extend(lines.iter().map(|(name, value)| {
        let inlines = [run(&format!("{name}: "), "Bolder"), run(value, "Default")];
        json!({"type": "RichTextBlock", "spacing": "None", "inlines": inlines})
    }));
    let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": body});
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{HOSTILE, alert};

    #[test]
    fn a_message_is_readable_and_no_value_mentions_anyone_or_adds_a_line() {
        let plain = alert(&[("severity", "high")], "ann@example.org", 7);
        let text = format!(
            "Alert: t\nkey: ann@example.org\nn: 7\nseverity: high\ntime: 1970-01-01T00:00:07Z\nid: {}",
            plain.id
        );
        assert_eq!(slack(&plain)["text"], text);
        let hostile = slack(&alert(&[], HOSTILE, 7))["text"].as_str().unwrap().to_owned();
        assert!(
            !hostile.contains(['<', '>']) && !hostile.contains("@here") && hostile.lines().count() == 5,
            "{hostile}"
        );
        let card = teams(&plain);
        assert_eq!(card["attachments"][0]["content"]["body"][1]["inlines"][1]["text"], "ann@example.org");
    }

    #[test]
    fn a_huge_value_is_cut() {
        let huge = alert(&[], &"é".repeat(1 << 20), 7);
        assert!(slack(&huge).to_string().len() < 4_000 && teams(&huge).to_string().len() < 28_000);
    }
}
