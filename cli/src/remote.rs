//! What the commands on a running system share.
