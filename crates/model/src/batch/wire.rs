//! A batch's encoding: columns in bulk, in little-endian order, and origins as runs of lines.
//!
//! Whatever the bytes, a batch that decodes is whole: every row of every column can be read.

use bincode::Options;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Batch, Column, Data, Origin};
use crate::codec::{self, Error};
use crate::{Array, Date, Inet, Interval, Text, Time, Value};

const UNREADABLE: u8 = 2;

/// Bytes that are written in one piece, and read without a copy.
#[derive(Deserialize)]
struct Bulk<B>(B);

impl Serialize for Bulk<Vec<u8>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

#[derive(Serialize, Deserialize)]
struct Packed<B> {
    columns: Vec<PackedColumn<B>>,
    /// The first origin of each run of consecutive lines, and its length.
    runs: Vec<(Origin, usize)>,
}

#[derive(Serialize, Deserialize)]
struct PackedColumn<B> {
    data: PackedData<B>,
    /// A byte for each row, up to the last that is not 0: 1 for a NULL, or `UNREADABLE`.
    nulls: B,
}

#[derive(Serialize, Deserialize)]
enum PackedData<B> {
    BigInt(B),
    Double(B),
    Timestamp(B),
    Varchar {
        text: B,
        ends: B,
    },
    /// Encoded `Token`s.
    Other(B),
}

impl Serialize for Batch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let runs = self.origins.chunk_by(|a, b| a.input == b.input && a.line.wrapping_add(1) == b.line);
        let runs = runs.map(|run| (run[0], run.len())).collect();
        let mut columns: Vec<_> = self.columns.iter().map(pack).collect();
        for &(row, column) in &self.unreadable {
            let Bulk(nulls) = &mut columns[column].nulls;
            nulls.resize(nulls.len().max(row + 1), 0);
            nulls[row] = UNREADABLE;
        }
        Packed { columns, runs }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let packed = Packed::<Bulk<&[u8]>>::deserialize(deserializer)?;
        unpack(&packed.columns, &packed.runs).map_err(de::Error::custom)
    }
}

impl Batch {
    /// Decodes one column of an encoded batch, as a batch of its own, at no cost for the others.
    pub fn decode_column(bytes: &[u8], column: usize) -> Result<Self, Error> {
        // As `codec::decode`, which cannot borrow.
        let packed: Packed<Bulk<&[u8]>> =
            bincode::options().deserialize(bytes).map_err(|error| Error::Damaged(error.to_string()))?;
        let only = packed.columns.get(column..=column).ok_or("it lacks a column");
        only.and_then(|only| unpack(only, &packed.runs)).map_err(|flaw| Error::Damaged(flaw.into()))
    }
}

fn pack(column: &Column) -> PackedColumn<Bulk<Vec<u8>>> {
    fn bulk<T, const N: usize>(values: &[T], bytes: impl Fn(&T) -> [u8; N]) -> Bulk<Vec<u8>> {
        Bulk(values.iter().map(bytes).collect::<Vec<_>>().into_flattened())
    }
    let data = match &column.data {
        Data::BigInt(values) => PackedData::BigInt(bulk(values, |value| value.to_le_bytes())),
        Data::Double(values) => PackedData::Double(bulk(values, |value| value.to_le_bytes())),
        Data::Timestamp(values) => PackedData::Timestamp(bulk(values, |time| time.0.to_le_bytes())),
        Data::Varchar { text, ends } => {
            let ends = bulk(ends, |&end| (end as u32).to_le_bytes());
            PackedData::Varchar { text: Bulk(text.as_bytes().into()), ends }
        }
        Data::Other(values) => {
            let mut tokens = Vec::with_capacity(values.len());
            values.iter().for_each(|value| flatten(value, &mut tokens));
            PackedData::Other(Bulk(codec::encode(&tokens)))
        }
    };
    PackedColumn { data, nulls: bulk(&column.nulls, |&is_null| [is_null.into()]) }
}

type Unpacked<T> = Result<T, &'static str>;

fn unpack(packed: &[PackedColumn<Bulk<&[u8]>>], runs: &[(Origin, usize)]) -> Unpacked<Batch> {
    let columns = packed.iter().map(unpack_column).collect::<Unpacked<Vec<_>>>()?;
    // The columns have paid for their rows in bytes, and a run has not, so they are what is believed.
    let rows = columns.first().map_or(0, Column::len);
    let claimed = runs.iter().try_fold(0, |sum: usize, &(_, len)| sum.checked_add(len));
    if claimed != Some(rows)
        || columns.iter().zip(packed).any(|(column, packed)| column.len() != rows || packed.nulls.0.len() > rows)
    {
        return Err("its columns differ in length");
    }
    let mut origins = Vec::with_capacity(rows);
    for &(Origin { input, line }, len) in runs {
        origins.extend((0..len as u64).map(|nth| Origin { input, line: line.wrapping_add(nth) }));
    }
    let mut unreadable = Vec::new();
    for (column, packed) in packed.iter().enumerate().filter(|(_, packed)| packed.nulls.0.contains(&UNREADABLE)) {
        let marked = packed.nulls.0.iter().enumerate().filter(|(_, byte)| **byte == UNREADABLE);
        unreadable.extend(marked.map(|(row, _)| (row, column)));
    }
    unreadable.sort_unstable();
    Ok(Batch { columns, origins, unreadable })
}

fn unpack_column(column: &PackedColumn<Bulk<&[u8]>>) -> Unpacked<Column> {
    fn each<T, const N: usize>(bulk: &Bulk<&[u8]>, value: impl Fn([u8; N]) -> T) -> Unpacked<Vec<T>> {
        let (values, []) = bulk.0.as_chunks() else { return Err("a column ends inside a value") };
        Ok(values.iter().copied().map(value).collect())
    }
    let data = match &column.data {
        PackedData::BigInt(bulk) => Data::BigInt(each(bulk, i64::from_le_bytes)?),
        PackedData::Double(bulk) => Data::Double(each(bulk, f64::from_le_bytes)?),
        PackedData::Timestamp(bulk) => Data::Timestamp(each(bulk, |bytes| Time(i64::from_le_bytes(bytes)))?),
        PackedData::Varchar { text, ends } => texts(text.0, each(ends, |bytes| u32::from_le_bytes(bytes) as usize)?)?,
        PackedData::Other(bulk) => Data::Other(values(bulk.0)?),
    };
    // A column of `Value`s holds its NULLs itself.
    let nulls = if let Data::Other(_) = data { Vec::new() } else { each(&column.nulls, |[byte]| byte != 0)? };
    Ok(Column { data, nulls })
}

fn texts(text: &[u8], ends: Vec<usize>) -> Unpacked<Data> {
    let text = str::from_utf8(text).map_err(|_| "a text is not UTF-8")?;
    let is_cut_whole = ends.is_sorted() && ends.last().copied().unwrap_or(0) == text.len();
    if !is_cut_whole || !ends.iter().all(|&end| text.is_char_boundary(end)) {
        return Err("a text does not end where a character ends");
    }
    Ok(Data::Varchar { text: text.into(), ends })
}

fn values(bytes: &[u8]) -> Unpacked<Vec<Value>> {
    let mut tokens = codec::decode::<Vec<Token>>(bytes).map_err(|_| "a value cannot be read")?.into_iter();
    let mut values = Vec::with_capacity(tokens.len());
    while tokens.len() > 0 {
        values.push(assemble(&mut tokens, 0)?);
    }
    Ok(values)
}

macro_rules! tokens {
    ($($(#[$with:meta])? $variant:ident($inner:ty),)*) => {
        /// A `Value` whose elements follow it, so that no depth of arrays can exhaust the decoder's stack.
        #[derive(Serialize, Deserialize)]
        enum Token { Null, Array(usize), $($variant($(#[$with])? $inner)),* }

        fn flatten(value: &Value, tokens: &mut Vec<Token>) {
            match value.clone() {
                Value::Null => tokens.push(Token::Null),
                Value::Array(elements) => {
                    tokens.push(Token::Array(elements.len()));
                    elements.iter().for_each(|element| flatten(element, tokens));
                }
                $(Value::$variant(inner) => tokens.push(Token::$variant(inner)),)*
            }
        }

        fn assemble(tokens: &mut impl Iterator<Item = Token>, depth: usize) -> Unpacked<Value> {
            Ok(match tokens.next().ok_or("an array ends early")? {
                Token::Null => Value::Null,
                Token::Array(_) if depth == Array::MAX_DEPTH => return Err("arrays are nested too deeply"),
                Token::Array(len) => {
                    let elements = (0..len).map(|_| assemble(tokens, depth + 1));
                    Value::Array(Array::new(elements.collect::<Unpacked<Vec<_>>>()?)?)
                }
                $(Token::$variant(inner) => Value::$variant(inner),)*
            })
        }
    };
}

tokens! {
    Boolean(bool),
    BigInt(i64),
    Double(f64),
    #[serde(with = "codec::decimal")]
    Decimal(rust_decimal::Decimal),
    Varchar(Text),
    Timestamp(Time),
    Date(Date),
    Interval(Interval),
    Inet(Inet),
}
