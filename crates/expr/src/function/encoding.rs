//! Hashes, base64, hex and URLs. There is no type for bytes: a hash is hex, and what is decoded is text.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use encoding_rs::{Encoding, UTF_8};
use epzilla_model::{Text, read};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::Digest;

use super::text::check_size;
use crate::Fault;
use crate::fault::Try;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

table! {
    "md5"(text: &str) -> Text = hash::<md5::Md5>(text);
    "sha1"(text: &str) -> Text = hash::<sha1::Sha1>(text);
    "sha256"(text: &str) -> Text = hash::<sha2::Sha256>(text);
    "sha512"(text: &str) -> Text = hash::<sha2::Sha512>(text);

    "to_base64"(text: &str) -> Try<Text> = grown(text, 2, || BASE64.encode(text)), safe if |_| true;
    "from_base64"(text: &str) -> Option<Text> = from_base64(text).map(|bytes| decode(&bytes, UTF_8));
    "from_base64"(text: &str, encoding: &str) -> Try<Option<Text>> =
        named(encoding).map(|encoding| from_base64(text).map(|bytes| decode(&bytes, encoding)));

    "to_hex"(text: &str) -> Try<Text> = grown(text, 2, || hex::encode(text)), safe if |_| true;
    "to_hex"(number: i64) -> Text = format!("{number:x}").into();
    "from_hex"(text: &str) -> Option<Text> = hex::decode(text).ok().map(|bytes| decode(&bytes, UTF_8));
    "from_hex"(text: &str, encoding: &str) -> Try<Option<Text>> =
        named(encoding).map(|encoding| hex::decode(text).ok().map(|bytes| decode(&bytes, encoding)));

    "url_encode"(text: &str) -> Try<Text> =
        grown(text, 3, || utf8_percent_encode(text, RESERVED_IN_URL).to_string()), safe if |_| true;
    "url_decode"(text: &str) -> Text = percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into();
    "parse_url"(url: &str, part: &str) -> Try<Option<Text>> = url_part(url, part).map(|part| part.map(Text::new));
    "parse_url"(url: &str, part: &str, key: &str) -> Try<Option<Text>> = {
        let mut pairs = url_part(url, part)?.into_iter().flat_map(|query| query.split('&'));
        Ok(pairs.find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).map(Text::new))
    };
}

fn hash<D: Digest>(text: &str) -> Text {
    crate::cost::spend(4 * text.len());
    hex::encode(D::digest(text)).into()
}

fn grown(text: &str, factor: usize, make: impl FnOnce() -> String) -> Try<Text> {
    check_size(text.len() * factor).map(|()| make().into())
}

/// Also reads the alphabet for URLs, and text in several lines.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    let standard = |byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    };
    BASE64.decode(Vec::from_iter(text.bytes().filter(|byte| !byte.is_ascii_whitespace()).map(standard))).ok()
}

fn named(encoding: &str) -> Try<&'static Encoding> {
    let label = encoding.to_ascii_lowercase().replace("utf16", "utf-16");
    let unknown = || Fault::new(format!("{} is not an encoding, as 'UTF-8' or 'UTF-16LE' is", read::quote(encoding)));
    Encoding::for_label(label.as_bytes()).ok_or_else(unknown)
}

fn decode(bytes: &[u8], encoding: &'static Encoding) -> Text {
    encoding.decode_with_bom_removal(bytes).0.into()
}

/// The URL is only cut up, as in appendix B of RFC 3986, so that a request's path without a host has parts too.
fn url_part<'a>(url: &'a str, part: &str) -> Try<Option<&'a str>> {
    let cut = |text: &'a str, mark| text.split_once(mark).map_or((text, None), |(head, tail)| (head, Some(tail)));
    let (file, fragment) = cut(url, '#');
    let (scheme, file) = match file.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?'])) {
        Some((scheme, rest)) => (Some(scheme), rest),
        None => (None, file),
    };
    let (authority, file) = file.split_at(scheme.map_or(0, |_| file.find(['/', '?']).unwrap_or(file.len())));
    let (user, server) = authority.rsplit_once('@').map_or((None, authority), |(user, server)| (Some(user), server));
    let (host, port) = match server.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((host, port)) => (host, Some(port)),
        None => (server, None),
    };
    let (path, query) = cut(file, '?');
    Ok(match &*part.to_ascii_uppercase() {
        "PROTOCOL" => scheme,
        "AUTHORITY" => scheme.and(Some(authority)),
        "USERINFO" => user,
        "HOST" => scheme.and(Some(host)),
        "PORT" => port,
        "FILE" => Some(file),
        "PATH" => Some(path),
        "QUERY" => query,
        "REF" => fragment,
        _ => return Err(Fault::new(format!("a URL has no part {}: try 'HOST', 'PATH' or 'QUERY'", read::quote(part)))),
    })
}
