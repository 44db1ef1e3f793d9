//! Whether one network holds another. What a constant network holds is a range, which an index can use.

use epzilla_model::{Inet, Value};

use super::compare::between;
use super::overload::{apply, choose};
use super::{Built, TypeError, Typed};

pub(super) const OPERATORS: [&str; 5] = ["<<=", "<<", ">>=", ">>", "&&"];

pub(super) fn containment(symbol: &str, left: Typed, right: Typed) -> Built {
    if !OPERATORS.contains(&symbol) {
        return Err(TypeError::new(format!("`{symbol}` is not a test")).help("compare with `=`, `<` or `LIKE`"));
    }
    let (builtin, mut sides) = choose(symbol, vec![left, right])?;
    let outer = usize::from(symbol.starts_with('<'));
    if let Some(&Value::Inet(net)) = sides[outer].expr.as_literal().filter(|_| symbol != "&&")
        && let Some(least) = net.network().with_prefix(net.prefix() + u8::from(!symbol.ends_with('=')))
    {
        let bound = |inet: Inet| Typed::literal(Value::Inet(inet));
        return between(sides.swap_remove(1 - outer), bound(least), bound(net.last_host()));
    }
    Ok(apply(builtin, sides))
}
