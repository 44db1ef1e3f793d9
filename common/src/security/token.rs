//! Tokens: a holder's name and what it may do, signed, so that members check them without a list.

use std::fmt;
use std::str::FromStr;

use epzilla_config::Secret;
use ring::hmac;

const PREFIX: &str = "epz1";

/// What a call needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Any valid token.
    Any,
    Send,
    Subscribe,
    /// Includes sending and subscribing.
    Admin,
    /// Includes everything.
    Member,
}

const NAMES: [(Access, &str); 4] =
    [(Access::Send, "send"), (Access::Subscribe, "subscribe"), (Access::Admin, "admin"), (Access::Member, "member")];

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES.iter().find(|(access, _)| access == self).map_or("any", |(_, name)| name))
    }
}

impl FromStr for Access {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        NAMES.iter().find(|(_, name)| *name == text).map(|(access, _)| *access).ok_or("write send, subscribe or admin")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub holder: String,
    pub rights: Vec<Access>,
}

impl Grant {
    /// What every caller has where there are no credentials.
    pub fn unlimited() -> Self {
        Self { holder: Access::Member.to_string(), rights: vec![Access::Member] }
    }

    pub fn check(&self, needed: Access) -> Result<(), String> {
        let suffices = |&right: &Access| match right {
            Access::Member => true,
            Access::Admin => needed != Access::Member,
            _ => needed == right || needed == Access::Any,
        };
        let lack =
            || format!("this needs the right `{needed}`, and the token of `{}` has `{}`", self.holder, self.list());
        self.rights.iter().any(suffices).then_some(()).ok_or_else(lack)
    }

    fn list(&self) -> String {
        self.rights.iter().map(Access::to_string).collect::<Vec<_>>().join("+")
    }
}

pub struct Issuer(hmac::Key);

impl Issuer {
    pub fn new(secret: &Secret) -> Self {
        Self(super::derive(secret, "tokens"))
    }

    /// The holder's name must pass `check_name`.
    pub fn issue(&self, grant: &Grant) -> String {
        let claim = format!("{PREFIX}~{}~{}", grant.holder, grant.list());
        format!("{claim}~{}", hex::encode(hmac::sign(&self.0, claim.as_bytes())))
    }

    pub fn read(&self, token: &str) -> Option<Grant> {
        let (claim, tag) = token.rsplit_once('~')?;
        hmac::verify(&self.0, claim.as_bytes(), &hex::decode(tag).ok()?).ok()?;
        let (holder, rights) = claim.strip_prefix(PREFIX)?.strip_prefix('~')?.split_once('~')?;
        Some(Grant {
            holder: holder.into(),
            rights: rights.split('+').filter_map(|right| right.parse().ok()).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_holds_only_as_it_was_issued() {
        let (issuer, grant) = (Issuer::new(&[1; 32]), Grant { holder: "till".into(), rights: vec![Access::Send] });
        let token = issuer.issue(&grant);
        assert_eq!(issuer.read(&token), Some(grant));
        assert_eq!(issuer.read(&token.replace("send", "admin")), None);
        assert_eq!(Issuer::new(&[2; 32]).read(&token), None);
        assert!((0..token.len()).all(|end| issuer.read(&token[..end]).is_none()));
    }

    #[test]
    fn each_right_allows_what_it_says() {
        let allowed = |right| {
            let grant = Grant { holder: String::new(), rights: vec![right] };
            NAMES.map(|(needed, _)| u8::from(grant.check(needed).is_ok()))
        };
        assert_eq!(NAMES.map(|(right, _)| allowed(right)), [[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]]);
    }
}
