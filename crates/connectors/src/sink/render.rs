//! From a stored alert to what a sink sends.

use epzilla_alerts::{Item, Renderer};

use crate::connector::Outgoing;
use crate::failure::Result;

/// The body is the alert's JSON, without a cursor.
pub fn outgoing(renderer: &mut Renderer, item: &Item) -> Result<Outgoing> {
    let alert = item.as_alert().ok_or_else(|| format!("an alert of `{}` cannot be read", item.name))?;
    Ok(Outgoing { id: alert.id.to_string(), trigger: item.name.to_string(), body: renderer.text(item, None)?.into() })
}
