//! PostgreSQL passes bytes from one function to another. There is no such type here, so each such pair is one call.

use epzilla_expr::{Typed, build};

use super::{Context, bind, reported};
use crate::diagnostic::Diagnostic;
use crate::syntax::ast::{Expr, ExprKind};

/// `encode(sha256(x), 'hex')` and `convert_from(decode(x, 'base64'), encoding)`. The outer `None` is for any other.
pub fn pair(expr: &Expr, context: &mut dyn Context) -> Option<Option<Typed>> {
    let ExprKind::Call(outer) = &expr.kind else { return None };
    let [first @ Expr { kind: ExprKind::Call(inner), .. }, second] = &outer.args[..] else { return None };
    let is = |expr: &Expr, word| matches!(&expr.kind, ExprKind::String(text) if text.eq_ignore_ascii_case(word));
    let (outer, name) = (&outer.name.name, &inner.name.name);
    if outer.is("encode") && ["sha1", "sha256", "sha512"].iter().any(|hash| name.is(hash)) {
        if is(second, "hex") {
            return Some(bind(first, context));
        }
        context.report(Diagnostic::error(second.span, "a hash can be written only in hex").help("write 'hex'"));
        return Some(None);
    }
    let decodes = |&(function, format): &(&str, &'static str)| match &inner.args[..] {
        [_] => name.is(function),
        [_, written] => name.is("decode") && is(written, format),
        _ => false,
    };
    let mut decoders = [("from_base64", "base64"), ("from_hex", "hex")].into_iter();
    let (function, _) = decoders.find(|decoder| outer.is("convert_from") && decodes(decoder))?;
    let arguments = bind(&inner.args[0], context).zip(bind(second, context));
    Some(
        arguments
            .and_then(|(text, encoding)| reported(build::call(function, vec![text, encoding]), expr.span, context)),
    )
}
