//! Internal to epzilla, with no stable API: plans to alerts
