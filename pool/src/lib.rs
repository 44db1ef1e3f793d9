//! Internal to epzilla, with no stable API: worker threads that steal work
