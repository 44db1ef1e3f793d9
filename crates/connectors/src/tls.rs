//! How a connector checks its server, and shows who it is.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::failure::Result;
use crate::options::Options;
use crate::options::rule::{self, Rule};

pub const RULES: &[Rule] = &[
    Rule::optional("ca_file", rule::text),
    Rule::optional("cert_file", rule::text),
    Rule::optional("key_file", rule::text).needs("cert_file"),
    Rule::secret("key_env").needs("cert_file"),
];

/// A connection that `is_plain` trusts no authority of the host's, and so works on a host that has none.
#[allow(deprecated, reason = "the other provider takes minutes to build")]
pub fn config(options: &Options, is_plain: bool) -> Result<ClientConfig> {
    // The client of NATS also takes the process's.
    _ = rustls::crypto::ring::default_provider().install_default();
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match certificates(options, "ca_file")? {
        None if !is_plain => builder.with_platform_verifier()?,
        authorities => {
            let mut roots = RootCertStore::empty();
            authorities.into_iter().flatten().try_for_each(|authority| roots.add(authority))?;
            builder.with_root_certificates(roots)
        }
    };
    let Some(chain) = certificates(options, "cert_file")? else { return Ok(builder.with_no_client_auth()) };
    let key =
        PrivateKeyDer::from_pem_slice(key(options)?.as_bytes()).map_err(|_| "its key is no private key in PEM")?;
    Ok(builder.with_client_auth_cert(chain, key)?)
}

/// Of `cert_file`, in PEM.
pub fn key(options: &Options) -> Result<String> {
    Ok(options.secret("key")?.or(options.file("key_file")?).ok_or("`cert_file` needs `key_file` or `key_env`")?)
}

fn certificates(options: &Options, name: &str) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let Some(text) = options.file(name)? else { return Ok(None) };
    let all = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<std::result::Result<Vec<_>, _>>();
    Ok(Some(all.ok().filter(|all| !all.is_empty()).ok_or_else(|| format!("`{name}` has no certificate in PEM"))?))
}
