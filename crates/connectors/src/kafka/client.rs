//! The settings of librdkafka that sinks and sources share.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use crate::failure::Result;
use crate::options::Options;

pub fn config(options: &Options) -> Result<ClientConfig> {
    let (mut config, login) = (ClientConfig::new(), options.login()?);
    let protocol = [["plaintext", "ssl"], ["sasl_plaintext", "sasl_ssl"]][usize::from(login.is_some())];
    config.set("bootstrap.servers", options.get("brokers").unwrap_or_default()).set("client.id", "epzilla");
    config.set("security.protocol", protocol[usize::from(options.says("tls", "true"))]);
    if let Some((user, password)) = login {
        config.set("sasl.mechanism", options.get("mechanism").unwrap_or("plain").to_uppercase());
        config.set("sasl.username", user).set("sasl.password", password);
    }
    Ok(config)
}

/// The error's own text quotes the value, which may be a secret.
pub fn unusable(error: KafkaError) -> String {
    let cause = if let KafkaError::ClientConfig(_, cause, ..) = error { cause } else { error.to_string() };
    format!("cannot set up the client; TLS and SCRAM need `--features kafka-tls`: {cause}")
}
