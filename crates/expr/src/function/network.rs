//! Functions and operators of `INET`.

use epzilla_model::{Inet, Text};

use crate::Fault;
use crate::fault::Try;

table! {
    "<<="(inner: Inet, outer: Inet) -> bool = outer.contains(inner);
    ">>="(outer: Inet, inner: Inet) -> bool = outer.contains(inner);
    "<<"(inner: Inet, outer: Inet) -> bool = outer.contains(inner) && outer.prefix() < inner.prefix();
    ">>"(outer: Inet, inner: Inet) -> bool = outer.contains(inner) && outer.prefix() < inner.prefix();
    "&&"(a: Inet, b: Inet) -> bool = a.contains(b) || b.contains(a);

    "host"(inet: Inet) -> Text = inet.address().to_string().into();
    "abbrev"(inet: Inet) -> Text = inet.to_string().into();
    "masklen"(inet: Inet) -> i64 = inet.prefix().into();
    "family"(inet: Inet) -> i64 = if inet.is_v6() { 6 } else { 4 };
    "network"(inet: Inet) -> Inet = inet.network();
    "last_host"(inet: Inet) -> Inet = inet.last_host();
    "set_masklen"(inet: Inet, prefix: i64) -> Try<Inet> = set_masklen(inet, prefix);
}

fn set_masklen(inet: Inet, prefix: i64) -> Try<Inet> {
    let changed = u8::try_from(prefix).ok().and_then(|prefix| inet.with_prefix(prefix));
    changed.ok_or_else(|| Fault::new(format!("the mask of {inet} may have 0 to {} bits, not {prefix}", inet.width())))
}
