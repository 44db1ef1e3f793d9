//! What a process proves about itself, and checks of others, when its system has credentials.
//!
//! Members show one certificate, and every caller a token inside TLS. So a client's credentials let it pass neither for
//! a member nor for another client.

mod grant;
#[cfg(feature = "mint")]
mod mint;
mod token;

use std::io;
use std::path::Path;
use std::sync::Arc;

use epzilla_config::{Credentials, MemberSecrets, Secret, Settings};
pub use grant::{Access, Grant, Limits};
#[cfg(feature = "mint")]
pub use mint::{for_client, mint, sample_keys};
use ring::hmac::{self, HMAC_SHA256};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
pub use token::{Issuer, MAX_TOKEN_BYTES};
use tokio_rustls::TlsAcceptor;

use crate::host::Connection;

/// The name in the members' certificate that callers check, whatever the address.
pub const MEMBER_NAME: &str = "member.epzilla.invalid";
const TAG_BYTES: usize = 32;

pub struct Keys {
    /// As messages name the file.
    pub place: String,
    pub(crate) token: String,
    pub(crate) calling: Arc<ClientConfig>,
    discovery: hmac::Key,
    pub(crate) member: Option<MemberKeys>,
}

pub(crate) struct MemberKeys {
    pub serving: Arc<ServerConfig>,
    pub issuer: Issuer,
    pub revoked: Vec<String>,
    beacons: hmac::Key,
}

/// Who has signed a datagram, as far as its reader can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signer {
    Member,
    Client,
}

impl Keys {
    /// Those in `file`, or else those that the settings name, if they do. It blocks.
    pub fn load(file: Option<&Path>, settings: &Settings) -> Result<Option<Arc<Self>>, String> {
        let Some(path) = file.or(settings.security.credentials.as_deref()) else { return Ok(None) };
        let credentials = Credentials::read(path).map_err(|error| error.to_string())?;
        let keys = Self::new(path.display().to_string(), &credentials, &settings.security.revoked);
        keys.map(|keys| Some(Arc::new(keys))).map_err(|cause| format!("{}: {cause}", path.display()))
    }

    pub fn new(place: String, credentials: &Credentials, revoked: &[String]) -> Result<Self, String> {
        let Credentials { authority, token, discovery_key, member } = credentials;
        let mut roots = RootCertStore::empty();
        roots.add(pem(authority, "authority")?).map_err(|cause| format!("`authority`: {cause}"))?;
        let calling = ClientConfig::builder_with_provider(provider());
        let calling = calling.with_safe_default_protocol_versions().map_err(|cause| cause.to_string())?;
        Ok(Self {
            place,
            token: token.clone(),
            calling: Arc::new(calling.with_root_certificates(roots).with_no_client_auth()),
            discovery: hmac::Key::new(HMAC_SHA256, discovery_key),
            member: member.as_ref().map(|secrets| MemberKeys::new(secrets, revoked)).transpose()?,
        })
    }

    pub fn are_a_members(&self) -> bool {
        self.member.is_some()
    }

    /// The owner to which their own token is limited.
    pub fn owner(&self) -> Option<String> {
        token::claimed(&self.token)?.limits.owner
    }

    /// What the holder of `token` may do. Only a member can tell.
    pub fn admit(&self, token: &str) -> Result<Grant, String> {
        let member = self.member.as_ref().ok_or("these are a client's keys")?;
        match member.issuer.read(token) {
            Some(Grant { holder, .. }) if member.revoked.contains(&holder) => {
                Err(format!("the token of `{holder}` has been revoked"))
            }
            grant => grant.ok_or_else(|| "the token was not issued for this system".into()),
        }
    }

    /// Answers a caller's TLS handshake, as a member.
    pub async fn shake_hands(&self, line: Box<dyn Connection>) -> io::Result<Box<dyn Connection>> {
        let member = self.member.as_ref().ok_or_else(|| io::Error::other("these are a client's keys"))?;
        Ok(Box::new(TlsAcceptor::from(member.serving.clone()).accept(line).await?))
    }

    /// Appends a tag that clients can check, and one that only members can make.
    pub fn sign(&self, datagram: &mut Vec<u8>) {
        let for_clients = hmac::sign(&self.discovery, datagram);
        let for_members = self.member.as_ref().map_or(for_clients, |member| hmac::sign(&member.beacons, datagram));
        datagram.extend([for_clients.as_ref(), for_members.as_ref()].concat());
    }

    /// A client cannot tell members from other clients here. TLS does that before it entrusts them with anything.
    pub fn verify<'a>(&self, signed: &'a [u8]) -> Option<(&'a [u8], Signer)> {
        let (datagram, tags) = signed.split_at(signed.len().checked_sub(2 * TAG_BYTES)?);
        let (for_clients, for_members) = tags.split_at(TAG_BYTES);
        hmac::verify(&self.discovery, datagram, for_clients).ok()?;
        let is_member = |member: &MemberKeys| hmac::verify(&member.beacons, datagram, for_members).is_ok();
        Some((datagram, if self.member.as_ref().is_none_or(is_member) { Signer::Member } else { Signer::Client }))
    }
}

impl MemberKeys {
    fn new(
        MemberSecrets { certificate, private_key, secret }: &MemberSecrets,
        revoked: &[String],
    ) -> Result<Self, String> {
        let chain: Vec<CertificateDer> = vec![pem(certificate, "certificate")?];
        let key: PrivateKeyDer = pem(private_key, "private_key")?;
        let serving = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| format!("`certificate` and `private_key`: {cause}"))?;
        let (issuer, beacons) = (Issuer::new(secret), derive(secret, "beacons"));
        Ok(Self { serving: Arc::new(serving), issuer, revoked: revoked.to_vec(), beacons })
    }
}

#[allow(deprecated, reason = "the other provider, which resists quantum computers, takes minutes to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn derive(secret: &Secret, purpose: &str) -> hmac::Key {
    hmac::Key::new(HMAC_SHA256, hmac::sign(&hmac::Key::new(HMAC_SHA256, secret), purpose.as_bytes()).as_ref())
}

/// The parser's own errors may quote the text.
fn pem<T: PemObject>(text: &str, key: &str) -> Result<T, String> {
    T::from_pem_slice(text.as_bytes()).map_err(|_| format!("`{key}` is damaged"))
}

#[cfg(all(test, feature = "mint"))]
mod tests {
    use super::*;

    #[test]
    fn a_client_cannot_sign_for_a_member_and_a_stranger_for_nobody() {
        let (member, client) = sample_keys();
        let signed = |keys: &Keys| {
            let mut datagram = b"beacon".to_vec();
            keys.sign(&mut datagram);
            datagram
        };
        assert_eq!(member.verify(&signed(&member)), Some((&b"beacon"[..], Signer::Member)));
        assert_eq!(member.verify(&signed(&client)), Some((&b"beacon"[..], Signer::Client)));
        assert_eq!(client.verify(&signed(&member)), Some((&b"beacon"[..], Signer::Member)));
        assert_eq!(member.verify(&signed(&sample_keys().0)), None);
        assert_eq!(member.verify(&[b"x", &signed(&member)[1..]].concat()), None);
        assert_eq!(member.verify(b"beacon"), None);
    }
}
