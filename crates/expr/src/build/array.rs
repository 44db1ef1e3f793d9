//! Types the functions of arrays.

use epzilla_model::{Array, Type, read};

use super::coerce::{cast, expect, unify};
use super::{Built, TypeError, Typed};
use crate::function::builtin::Builtin;
use crate::function::{Kind, array};

/// `ARRAY[...]`.
pub(super) fn construct(mut elements: Vec<Typed>) -> Built {
    let ty = array_of(unify(&mut elements)?)?;
    Ok(apply(&array::ARRAY, elements, ty))
}

/// The type of an array of such elements, unless it nests too deeply.
pub fn array_of(element: Type) -> Result<Type, TypeError> {
    if element.depth() >= Array::MAX_DEPTH {
        return Err(TypeError::new(format!("arrays may nest {} deep", Array::MAX_DEPTH)).help("use a flatter array"));
    }
    Ok(element.array())
}

pub(super) fn is_array(operand: &Typed) -> bool {
    operand.ty.element().is_some()
}

pub(super) fn cardinality(array: Typed) -> Built {
    element_type(&array)?;
    Ok(apply(&array::CARDINALITY, [array], Type::BigInt))
}

pub(super) fn element(builtin: &'static Builtin, array: Typed, position: Typed) -> Built {
    let ty = element_type(&array)?;
    Ok(apply(builtin, [array, expect(position, Type::BigInt, "a position in an array")?], ty))
}

pub(super) fn search(builtin: &'static Builtin, array: Typed, wanted: Typed, result: Type) -> Built {
    Ok(apply(builtin, with_element(array, wanted)?, result))
}

pub(super) fn overlap(left: Typed, right: Typed) -> Built {
    let mut sides = [left, right];
    unify(&mut sides)?;
    Ok(apply(&array::OVERLAP, sides, Type::Boolean))
}

/// `||`, where one side is an array, and the other is an array or an element.
pub(super) fn concat(left: Typed, right: Typed) -> Built {
    if is_element(&right, &left.ty) {
        append(left, right, false)
    } else if is_element(&left, &right.ty) {
        append(right, left, true)
    } else {
        join([left, right])
    }
}

pub(super) fn append(array: Typed, element: Typed, in_front: bool) -> Built {
    let [array, element] = with_element(array, element)?;
    let single = construct(vec![element])?;
    join(if in_front { [single, array] } else { [array, single] })
}

pub(super) fn join(mut arrays: [Typed; 2]) -> Built {
    let ty = unify(&mut arrays)?;
    element_type(&arrays[0])?;
    Ok(apply(&array::CONCAT, arrays, ty))
}

pub(super) fn to_string(array: Typed, mut texts: Vec<Typed>) -> Built {
    element_type(&array)?;
    texts = expect_texts(texts, "a separator, or what stands for NULL,")?;
    Ok(apply(&array::TO_STRING, [array].into_iter().chain(texts), Type::Varchar))
}

pub(super) fn split(texts: Vec<Typed>) -> Built {
    Ok(apply(&array::SPLIT, expect_texts(texts, "an argument of `string_split`")?, Type::Varchar.array()))
}

/// An array and a value, cast so that the value could be one of its elements.
pub(super) fn with_element(array: Typed, value: Typed) -> Result<[Typed; 2], TypeError> {
    let mut both = [Typed::column(0, element_type(&array)?), value];
    let ty = unify(&mut both)?;
    let [_, value] = both;
    Ok([cast(array, array_of(ty)?, false)?, value])
}

fn is_element(operand: &Typed, array: &Type) -> bool {
    match operand.as_text() {
        Some(text) => array.depth() > 0 && !(text.starts_with('{') && read::parse(array, text).is_ok()),
        None => operand.ty.depth() < array.depth() && !super::is_unknown(&operand.ty),
    }
}

fn element_type(array: &Typed) -> Result<Type, TypeError> {
    match &array.ty {
        Type::Array(element) => Ok((**element).clone()),
        Type::Null => Ok(Type::Null),
        other => Err(TypeError::new(format!("an array is needed here, and this is {other}"))
            .help("write `ARRAY[a, b]`, declare the column as ARRAY<type>, or split a text with `string_split`")),
    }
}

fn expect_texts(operands: Vec<Typed>, role: &str) -> Result<Vec<Typed>, TypeError> {
    operands.into_iter().map(|operand| expect(operand, Type::Varchar, role)).collect()
}

fn apply(builtin: &'static Builtin, arguments: impl IntoIterator<Item = Typed>, ty: Type) -> Typed {
    Typed::applied(Kind::Builtin(builtin), arguments, ty)
}
