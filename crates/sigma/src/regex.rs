//! Writes regular expressions in the syntax of the SQL operator `~`.

use std::net::Ipv4Addr;

use crate::sql::is_printable;

/// Matches just this character.
pub fn literal(c: char) -> String {
    match c {
        _ if !is_printable(c) => format!(r"\x{{{:x}}}", u32::from(c)),
        _ if r"\.+*?()|[]{}^$".contains(c) => format!(r"\{c}"),
        _ => c.into(),
    }
}

/// Respells what PCRE takes as a plain character and `~` does not, such as `\<` or the brace in `${x`.
pub fn from_pcre(source: &str) -> String {
    let (mut written, mut rest) = (String::new(), source);
    // Where the members of the open class start in `written`.
    let mut class = None;
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        match (c, class) {
            ('\\', _) => match rest[1..].chars().next() {
                Some('p' | 'P' | 'x') if rest[2..].starts_with('{') => {
                    length = through("}");
                    written += &rest[..length];
                }
                Some(next) => {
                    length += next.len_utf8();
                    written += &escaped(next);
                }
                None => written.push(c),
            },
            ('[', None) => {
                length += usize::from(rest.starts_with("[^"));
                written += &rest[..length];
                class = Some(written.len());
            }
            ('[', Some(_)) if rest.starts_with("[:") && rest.contains(":]") => {
                length = through(":]");
                written += &rest[..length];
            }
            (']', Some(start)) if written.len() > start => {
                written.push(c);
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => written.extend(['\\', c]),
            ('{', None) if !starts_with_count(rest) => written += r"\{",
            _ if !is_printable(c) => written += &literal(c),
            _ => written.push(c),
        }
        rest = &rest[length..];
    }
    written
}

fn escaped(c: char) -> String {
    match c {
        'h' => r"[ \t]".into(),
        'e' => literal('\x1b'),
        'Z' => r"\n?\z".into(),
        '<' | '>' => c.into(),
        _ if c.is_ascii_graphic() => format!(r"\{c}"),
        _ => literal(c),
    }
}

/// `{2}`, `{2,}` or `{2,5}`.
fn starts_with_count(text: &str) -> bool {
    let Some((count, _)) = text[1..].split_once('}') else { return false };
    count.starts_with(|c: char| c.is_ascii_digit()) && count.chars().all(|c| c.is_ascii_digit() || c == ',')
}

/// Matches the addresses of a network, if that is one of IPv4.
pub fn ipv4_network(network: &str) -> Option<String> {
    let (address, prefix) = network.split_once('/').unwrap_or((network, "32"));
    let (address, prefix) = (address.parse::<Ipv4Addr>().ok()?, prefix.parse::<usize>().ok()?);
    let octet = |(nth, octet): (usize, u8)| match prefix.saturating_sub(8 * nth) {
        0 => "[0-9]+".into(),
        8.. => octet.to_string(),
        bits => {
            let free = u8::MAX >> bits;
            format!("(?:{})", Vec::from_iter((octet & !free..=octet | free).map(|it| it.to_string())).join("|"))
        }
    };
    Some(Vec::from_iter(address.octets().into_iter().enumerate().map(octet)).join(r"\."))
}
