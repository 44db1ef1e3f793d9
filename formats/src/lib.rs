//! Internal to epzilla, with no stable API: bytes to events, alerts to bytes
