//! Reads the secrets that a connector's options name.

use epzilla_definitions::Connector;

use crate::Result;

/// The value of the variable that the option `NAME_env` names, or else the option `NAME`.
pub fn get(connector: &Connector, name: &str) -> Result<Option<String>> {
    let Some(variable) = connector.get(&format!("{name}_env")) else { return Ok(connector.get(name).map(Into::into)) };
    // The error itself may quote the value.
    let value = std::env::var(variable).map_err(|_| format!("the variable {variable} is not set for this member"))?;
    Ok(Some(value.trim_end_matches(['\r', '\n']).into()))
}

pub fn login(connector: &Connector) -> Result<Option<(String, String)>> {
    Ok(connector.get("user").map(String::from).zip(get(connector, "password")?))
}
