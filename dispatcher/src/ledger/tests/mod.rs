//! The ledger is driven by entries alone.
