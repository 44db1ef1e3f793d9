//! Internal to epzilla, with no stable API: SQL text to typed plans
