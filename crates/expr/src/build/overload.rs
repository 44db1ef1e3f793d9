//! Chooses among the builtins of one name: the one that needs the fewest implied casts.

use epzilla_model::Type;

use super::coerce::{cast, widening, without_digits};
use super::literal::parse;
use super::{Built, TypeError, Typed, network};
use crate::function::builtin::Builtin;
use crate::function::{Kind, builtins};

pub(super) fn resolve(name: &str, arguments: Vec<Typed>) -> Built {
    choose(name, arguments).map(|(builtin, arguments)| apply(builtin, arguments))
}

pub(super) fn apply(builtin: &'static Builtin, arguments: Vec<Typed>) -> Typed {
    Typed::applied(Kind::Builtin(builtin), arguments, builtin.result.clone())
}

/// The best builtin that can read the text constants among the arguments, and the arguments in its types.
pub(super) fn choose(name: &str, arguments: Vec<Typed>) -> Result<(&'static Builtin, Vec<Typed>), TypeError> {
    let mut ranked: Vec<_> =
        overloads(name).filter_map(|builtin| Some((cost(builtin, &arguments)?, builtin))).collect();
    ranked.sort_by_key(|&(cost, _)| cost);
    let reads_constants = |builtin: &Builtin| {
        let mut pairs = arguments.iter().zip(builtin.parameters);
        pairs
            .all(|(argument, ty)| argument.as_text().is_none_or(|text| *ty == Type::Varchar || parse(text, ty).is_ok()))
    };
    let best = ranked.iter().find(|(_, builtin)| reads_constants(builtin)).or(ranked.first());
    let &(_, builtin) = best.ok_or_else(|| misfit(name, &arguments))?;
    let casts = arguments.into_iter().zip(builtin.parameters).map(|(argument, ty)| cast(argument, ty.clone(), false));
    Ok((builtin, casts.collect::<Result<_, _>>()?))
}

pub(super) fn overloads(name: &str) -> impl Iterator<Item = &'static Builtin> {
    builtins().filter(move |builtin| builtin.name == name)
}

fn cost(builtin: &Builtin, arguments: &[Typed]) -> Option<u32> {
    if builtin.parameters.len() != arguments.len() {
        return None;
    }
    let step = |(argument, ty): (&Typed, &Type)| match argument.as_text() {
        None => widening(&argument.ty, ty),
        Some(_) if *ty == Type::Varchar => Some(0),
        Some(_) if arguments.iter().any(|other| without_digits(&other.ty) == *ty) => Some(1),
        Some(_) => Some(4),
    };
    arguments.iter().zip(builtin.parameters).map(step).sum()
}

fn misfit(name: &str, arguments: &[Typed]) -> TypeError {
    let given: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
    if !overloads(name).any(Builtin::is_operator) {
        let forms: Vec<String> =
            overloads(name).map(|builtin| format!("{name}({})", list(builtin.parameters, ", "))).collect();
        return TypeError::new(format!("`{name}` does not take ({})", list(&given, ", ")))
            .help(format!("it is called as {}", forms.join(" or ")));
    }
    let help = match name {
        "+" if given.iter().all(|ty| *ty == Type::Varchar) => "join texts with `||`",
        "+" | "-" if given.contains(&Type::Timestamp) => "move a time by a length, as in `ts + INTERVAL '5' MINUTE`",
        "->" | "->>" | "?" | "@>" | "<@" => "it reads JSON, which is held as VARCHAR",
        "&" | "|" => "it works on the bits of integers; join conditions with AND and OR",
        _ if network::OPERATORS.contains(&name) => "it tests networks: declare the column as INET, or write `x::INET`",
        _ if given.contains(&Type::Interval) => "`epoch(x)` gives the seconds of an interval as a number",
        _ => "convert an operand with CAST",
    };
    TypeError::new(format!("`{name}` does not work on {}", list(&given, " and "))).help(help)
}

fn list(types: &[Type], separator: &str) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(separator)
}
