//! Types the functions and operators of JSON. A path is read once.

use epzilla_model::read::{self, FieldPath, Step};
use epzilla_model::{Type, Value};

use super::call::call;
use super::coerce::cast;
use super::compare::{is_null, same};
use super::logic::{and, case, not};
use super::matching::text;
use super::overload::resolve;
use super::{Built, TypeError, Typed};
use crate::function::Kind;
use crate::function::json::{self, Extract};

const MAX_STEPS: usize = 32;

/// With a path such as `'$.a[0]'`.
pub(super) fn extract(extract: Extract, whole: Typed, path: Typed) -> Built {
    let help = "write one such as '$.user.name', '$.items[0]' or '$.items[*].price'";
    let written = path.as_text().ok_or_else(|| TypeError::new("a path must be a text constant").help(help))?;
    let bare = written.trim().trim_start_matches("lax ").trim_start_matches("strict ").trim_start();
    let steps = match bare {
        "$" => Vec::new(),
        _ => FieldPath::parse(bare).map_err(|problem| TypeError::new(problem).help(help))?.steps().to_vec(),
    };
    // What is no path counts as one key, which suits a header of a file and not this.
    let is_syntax =
        |step: &Step| matches!(step, Step::Key(key) if key == "*" || key == bare && key.starts_with(['$', '/']));
    if steps.iter().any(is_syntax) {
        return Err(TypeError::new(format!("{} is not a path of keys and positions", read::quote(written))).help(help));
    }
    along(extract, whole, steps, path)
}

/// `json_value` with `ON EMPTY` or `ON ERROR`. As in PostgreSQL, a NULL and JSON's `null` are neither, and a `strict` path
/// that finds nothing is an error.
pub(super) fn value_or(whole: Typed, path: Typed, ty: Type, on_empty: Typed, on_error: Typed) -> Built {
    whole.check_repeats(5)?;
    let (whole, null) = (text(whole, "JSON")?, cast(Typed::literal(Value::Null), ty.clone(), false)?);
    let part = |how| extract(how, whole.clone(), path.clone());
    let (value, on_empty) = (cast(part(Extract::Scalar)?, ty.clone(), true)?, cast(on_empty, ty.clone(), false)?);
    let mut arms = vec![(is_null(whole.clone())?, null.clone())];
    if !path.as_text().is_some_and(|path| path.trim_start().starts_with("strict ")) {
        arms.push((and(vec![not(part(Extract::Exists)?)?, resolve("json_valid", vec![whole.clone()])?])?, on_empty));
    }
    arms.push((same(part(Extract::Json)?, Typed::literal(Value::text("null")))?, null));
    call("coalesce", vec![value, case(None, arms, Some(cast(on_error, ty, false)?))?])
}

fn along(extract: Extract, whole: Typed, steps: Vec<Step>, path: Typed) -> Built {
    let ty = if extract == Extract::Exists { Type::Boolean } else { Type::Varchar };
    Ok(Typed::applied(Kind::Json(extract, steps), [text(whole, "JSON")?, path], ty))
}

/// `->` or `->>`. As in DuckDB, a path may stand for the key.
pub(super) fn arrow(symbol: &str, whole: Typed, key: Typed) -> Built {
    if key.as_text().is_some_and(|key| key.starts_with("$.") || key.starts_with("$[")) {
        return extract(if symbol == "->" { Extract::Json } else { Extract::Text }, whole, key);
    }
    resolve(symbol, vec![whole, key])
}

/// `#>` or `#>>`, whose path is an array such as `'{a,0}'`.
pub(super) fn by_array(extract: Extract, whole: Typed, path: Typed) -> Built {
    let path = cast(path, Type::Varchar.array(), false)?;
    let keys = path.expr.as_literal().and_then(Value::as_array).filter(|keys| keys.len() <= MAX_STEPS);
    let keys: Option<Vec<_>> = keys.and_then(|keys| keys.iter().map(Value::as_str).collect());
    let message = format!("a path must be a constant of at most {MAX_STEPS} steps");
    let keys = keys.ok_or_else(|| TypeError::new(message).help("write one such as '{user,name}'"))?;
    // A number is a key or a position, by what it meets.
    let (open, plain) =
        keys.split_at(keys.iter().rposition(|key| key.parse::<i64>().is_ok()).map_or(0, |last| last + 1));
    let step = |whole, key: &&str| resolve("json_step", vec![whole, Typed::literal(Value::text(key))]);
    let (whole, steps) =
        (open.iter().try_fold(text(whole, "JSON")?, step)?, plain.iter().map(|key| Step::Key((*key).into())));
    along(extract, whole, steps.collect(), path)
}

/// A JSON array as an SQL array of texts.
pub(super) fn elements(array: Typed) -> Built {
    cast(text(array, "JSON")?, Type::Varchar.array(), true)
}

pub(super) fn to_json(value: Typed) -> Typed {
    Typed::applied(Kind::Builtin(&json::TO_JSON), [value], Type::Varchar)
}

pub(super) fn object(keys_and_values: Vec<Typed>) -> Typed {
    Typed::applied(Kind::Builtin(&json::OBJECT), keys_and_values, Type::Varchar)
}
