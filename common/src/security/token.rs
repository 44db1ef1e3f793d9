//! Tokens: a grant as signed text, so that members check it without a list.
//!
//! The parts have `~` between them: `epz1`, the holder, the rights, any limits, and the signature. The last two are in
//! hexadecimal digits.

use epzilla_config::Secret;
use epzilla_model::codec::tagged;
use ring::hmac;

use super::{Grant, Limits};

const PREFIX: &str = "epz1";
/// It must fit into an HTTP header, and a member reads it before it trusts the caller.
pub const MAX_TOKEN_BYTES: usize = 4_096;

pub struct Issuer(hmac::Key);

impl Issuer {
    pub fn new(secret: &Secret) -> Self {
        Self(super::derive(secret, "tokens"))
    }

    /// The holder's name must pass `check_name`.
    pub fn issue(&self, grant: &Grant) -> String {
        let mut claim = format!("{PREFIX}~{}~{}", grant.holder, grant.list());
        if grant.limits != Limits::default() {
            claim = format!("{claim}~{}", hex::encode(tagged::encode(&grant.limits)));
        }
        format!("{claim}~{}", hex::encode(hmac::sign(&self.0, claim.as_bytes())))
    }

    pub fn read(&self, token: &str) -> Option<Grant> {
        let (claim, tag) = token.rsplit_once('~')?;
        hmac::verify(&self.0, claim.as_bytes(), &hex::decode(tag).ok()?).ok()?;
        claimed(token)
    }
}

/// What a token says, whether or not it is genuine.
pub(super) fn claimed(token: &str) -> Option<Grant> {
    let (holder, rights, limits) = match token.split('~').collect::<Vec<_>>()[..] {
        [PREFIX, holder, rights, _] => (holder, rights, Limits::default()),
        [PREFIX, holder, rights, limits, _] => (holder, rights, tagged::decode(&hex::decode(limits).ok()?).ok()?),
        _ => return None,
    };
    let rights = rights.split('+').filter_map(|right| right.parse().ok()).collect();
    Some(Grant { holder: holder.into(), rights, limits })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::security::Access;

    #[test]
    fn a_token_holds_only_as_it_was_issued() {
        let (issuer, grant) = (Issuer::new(&[1; 32]), Grant::new("till", &[Access::Send]));
        let token = issuer.issue(&grant);
        assert_eq!(issuer.read(&token), Some(grant));
        assert_eq!(issuer.read(&token.replace("send", "admin")), None);
        assert_eq!(Issuer::new(&[2; 32]).read(&token), None);
        assert!((0..token.len()).all(|end| issuer.read(&token[..end]).is_none()));
    }

    #[test]
    fn limits_cannot_be_taken_off_and_an_unknown_one_is_not_skipped() {
        let (issuer, limits) = (Issuer::new(&[1; 32]), Limits { streams: vec!["a~b".into()], ..Limits::default() });
        let grant = Grant { limits, ..Grant::new("till", &[Access::Send]) };
        let token = issuer.issue(&grant);
        assert_eq!(issuer.read(&token), Some(grant));
        let mut parts: Vec<_> = token.split('~').collect();
        parts.remove(3);
        assert_eq!(issuer.read(&parts.join("~")), None);

        let later = hex::encode(tagged::encode(&std::collections::BTreeMap::from([("hours", 8)])));
        assert_eq!(claimed(&format!("epz1~till~send~{later}~00")), None);
    }
}
