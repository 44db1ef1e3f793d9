//! The cryptography behind the connectors' TLS.

/// The clients of NATS and HTTP take the process's provider.
#[allow(deprecated, reason = "the other provider takes minutes to build")]
pub fn install_provider() {
    _ = rustls::crypto::ring::default_provider().install_default();
}
