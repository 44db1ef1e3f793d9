//! Makes new credentials.

use std::error::Error;

use epzilla_config::{Credentials, MemberSecrets, Secret};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use ring::rand::SystemRandom;

use super::{Access, Grant, Issuer, Keys, MEMBER_NAME};

/// The members' of a new system. The authority's own key is thrown away, so nothing else can ever be signed with it.
///
/// Clients of the HTTP API check the certificate against one of `hosts`, or against loopback.
pub fn mint(hosts: &[String]) -> Result<Credentials, Box<dyn Error>> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    authority.distinguished_name.push(DnType::CommonName, "epzilla authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let (mut member, key, secret) = (
        CertificateParams::new([&[MEMBER_NAME, "localhost", "127.0.0.1", "::1"].map(String::from), hosts].concat())?,
        KeyPair::generate()?,
        new_secret()?,
    );
    member.distinguished_name.push(DnType::CommonName, "epzilla member");
    member.use_authority_key_identifier_extension = true;
    let certificate = member.signed_by(&key, &authority)?.pem();
    Ok(Credentials {
        authority: authority.pem(),
        token: Issuer::new(&secret).issue(&Grant::unlimited()),
        discovery_key: new_secret()?,
        member: Some(MemberSecrets { certificate, private_key: key.serialize_pem(), secret }),
    })
}

/// `None` unless `member` are a member's.
pub fn for_client(member: &Credentials, grant: &Grant) -> Option<Credentials> {
    let token = Issuer::new(&member.member.as_ref()?.secret).issue(grant);
    Some(Credentials { token, member: None, ..member.clone() })
}

/// For tests: a member's keys and a producer's, of a new system.
pub fn sample_keys() -> (Keys, Keys) {
    let member = mint(&[]).unwrap();
    let client = for_client(&member, &Grant::new("till", &[Access::Send])).unwrap();
    [member, client].map(|credentials| Keys::new(String::new(), &credentials, &[]).unwrap()).into()
}

fn new_secret() -> Result<Secret, &'static str> {
    Ok(ring::rand::generate(&SystemRandom::new()).map_err(|_| "the system has no source of randomness")?.expose())
}
