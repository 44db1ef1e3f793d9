//! `DISTINCT ON (keys) ... ORDER BY keys, rest`, which is `QUALIFY row_number() OVER (PARTITION BY keys ORDER BY rest) = 1`.

use super::ast::{BinaryOp, Call, Expr, ExprKind, Ident, SelectItem, WindowSpec};
use super::canonical::Canonical;
use super::parser::{Parsed, Parser};

impl Parser<'_> {
    /// Reads the query's `ORDER BY`, and gives that condition.
    pub fn first_of_each(&mut self, mut keys: Vec<Expr>, items: &[SelectItem]) -> Parsed<Box<Expr>> {
        let (span, mut order_by) = (keys[0].span, self.order_by()?);
        for key in keys.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr)) {
            match (selected(key, items), &key.kind) {
                (Some(item), _) => *key = item.clone(),
                (None, ExprKind::Number(_)) => {
                    return self.refuse(key.span, "the select list has no such plain column", "name the column");
                }
                _ => {}
            }
        }
        let digests = std::collections::BTreeSet::from_iter(keys.iter().map(Canonical::digest));
        order_by.retain(|key| !digests.contains(&key.expr.digest()));
        let mut number = Call::new(Ident { name: "row_number".into(), span }, Vec::new());
        number.over = Some(WindowSpec { base: None, partition_by: keys, order_by, frame: None, span }.into());
        let [left, right] =
            [ExprKind::Call(number), ExprKind::Number("1".into())].map(|kind| Box::new(Expr { kind, span }));
        Ok(Box::new(Expr { kind: ExprKind::Binary { op: BinaryOp::Equal, left, right }, span }))
    }
}

/// The item that a number or an alias stands for.
fn selected<'a>(key: &Expr, items: &'a [SelectItem]) -> Option<&'a Expr> {
    let plain =
        |item: &'a SelectItem| if let SelectItem::Expr { expr, alias } = item { Some((expr, alias)) } else { None };
    let found = match &key.kind {
        ExprKind::Number(number) => items.iter().map_while(plain).nth(number.parse::<usize>().ok()?.checked_sub(1)?),
        ExprKind::Column { table: None, name } => {
            items.iter().filter_map(plain).find(|(_, alias)| alias.as_ref().is_some_and(|it| it.name == name.name))
        }
        _ => None,
    };
    found.map(|(expr, _)| expr)
}
