//! Operators on the 64 bits of an integer.

table! {
    "&"(a: i64, b: i64) -> i64 = a & b;
    "|"(a: i64, b: i64) -> i64 = a | b;
    "xor"(a: i64, b: i64) -> i64 = a ^ b;
    "bitwise_not"(a: i64) -> i64 = !a;
    // As in PostgreSQL, the distance counts modulo 64.
    "<<"(a: i64, distance: i64) -> i64 = a.wrapping_shl(distance as u32);
    ">>"(a: i64, distance: i64) -> i64 = a.wrapping_shr(distance as u32);
    "bit_count"(a: i64) -> i64 = a.count_ones().into();
}
