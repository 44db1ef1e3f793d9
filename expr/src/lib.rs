//! Internal to epzilla, with no stable API: typed scalar expressions
