//! One Avro datum as JSON. A union is its value, and logical types are written as people would type them.

use std::collections::HashMap;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{Name, ResolvedSchema};
use apache_avro::types::Value as Datum;
use apache_avro::{Schema, util};
use base64::prelude::*;
use epzilla_formats::json_of_double;
use epzilla_formats::{MAX_NESTING, MAX_RECORD_BYTES};
use epzilla_model::{Date, Time};
use serde_json::Value;

use super::Drafted;

pub struct Avro {
    /// Each after those that it refers to. The last is that of the messages.
    schemata: Vec<Schema>,
    /// The named types of all of them.
    names: HashMap<Name, Schema>,
}

impl Avro {
    /// `references` are the texts of the schemas that it refers to, each after its own.
    pub fn new(text: &str, references: &[(String, String)]) -> Drafted<Self> {
        // A few bytes can claim an array of billions.
        util::max_allocation_bytes(4 * MAX_RECORD_BYTES);
        util::max_decode_recursion_depth(MAX_NESTING / 2);
        let parsed = Schema::parse_str_with_list(text, references.iter().map(|(_, text)| text));
        let (own, mut schemata) = parsed.map_err(|cause| cause.to_string())?;
        schemata.push(own);
        let resolved =
            ResolvedSchema::new_with_schemata(schemata.iter().collect()).map_err(|cause| cause.to_string())?;
        let names = resolved.get_names().iter().map(|(name, &schema)| (name.clone(), schema.clone())).collect();
        Ok(Self { schemata, names })
    }

    pub fn json(&self, mut bytes: &[u8]) -> Drafted<Vec<u8>> {
        let own = &self.schemata[self.schemata.len() - 1];
        let reader = GenericDatumReader::builder(own).writer_schemata(self.schemata.iter().collect());
        let datum = reader.and_then(|reader| reader.build()?.read_value(&mut bytes));
        match datum.map_err(|cause| format!("the message is not Avro of its schema: {cause}"))? {
            datum if bytes.is_empty() => Ok(self.value(datum, own).to_string().into_bytes()),
            _ => Err("the message is longer than its Avro schema allows; check the schema and `framing`".into()),
        }
    }

    fn value(&self, datum: Datum, schema: &Schema) -> Value {
        let time = |micros: i64| Value::from(Time(micros).to_string());
        // Without a zone, so that the option `timezone` applies.
        let local = |micros: i64| Value::from(Time(micros).to_string().trim_end_matches('Z'));
        match (datum, schema) {
            (datum, Schema::Ref { name }) => self.value(datum, self.names.get(name).unwrap_or(&Schema::Null)),
            (Datum::Union(at, datum), Schema::Union(union)) => {
                self.value(*datum, union.variants().get(at as usize).unwrap_or(&Schema::Null))
            }
            (Datum::Record(fields), Schema::Record(record)) => {
                let fields = fields.into_iter().zip(&record.fields);
                fields.map(|((name, datum), field)| (name, self.value(datum, &field.schema))).collect()
            }
            (Datum::Array(items), Schema::Array(array)) => {
                items.into_iter().map(|it| self.value(it, &array.items)).collect()
            }
            (Datum::Map(entries), Schema::Map(map)) => {
                let sorted = std::collections::BTreeMap::from_iter(entries);
                sorted.into_iter().map(|(key, datum)| (key, self.value(datum, &map.types))).collect()
            }
            (Datum::Decimal(number), Schema::Decimal(decimal)) => {
                let bytes = Vec::try_from(number).unwrap_or_default();
                super::decimal(&bytes, decimal.scale as i64).unwrap_or_else(|| BASE64_STANDARD.encode(bytes)).into()
            }
            (Datum::Bytes(bytes) | Datum::Fixed(_, bytes), _) => BASE64_STANDARD.encode(bytes).into(),
            (Datum::Float(number), _) => json_of_double(number.to_string().parse().unwrap_or(f64::NAN)),
            (Datum::Double(number), _) => json_of_double(number),
            (Datum::BigDecimal(number), _) => number.to_string().into(),
            (Datum::Date(days), _) => Date(days).to_string().into(),
            (Datum::TimestampMillis(millis), _) => time(millis.saturating_mul(1_000)),
            (Datum::TimestampMicros(micros), _) => time(micros),
            (Datum::TimestampNanos(nanos), _) => time(nanos.div_euclid(1_000)),
            (Datum::LocalTimestampMillis(millis), _) => local(millis.saturating_mul(1_000)),
            (Datum::LocalTimestampMicros(micros), _) => local(micros),
            (Datum::LocalTimestampNanos(nanos), _) => local(nanos.div_euclid(1_000)),
            (plain, _) => Value::try_from(plain).unwrap_or_default(),
        }
    }
}
