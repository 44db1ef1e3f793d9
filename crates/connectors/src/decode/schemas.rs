//! The schemas of binary messages: from a file, or by the id in each message from a registry with Confluent's API.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use prost_reflect::MessageDescriptor;
use reqwest::{Method, StatusCode};
use serde::Deserialize;

use super::Drafted;
use super::avro::Avro;
use super::protobuf::{self, Protobuf};
use crate::failure::Result;
use crate::http::{self, Endpoint};
use crate::options::Options;
use crate::options::rule::{self, Conflict, Rule};

pub const RULES: &[Rule] = &[
    Rule::optional("format", |_| Ok(())),
    Rule::optional("schema_registry", |text| match text.contains('@') {
        true => Err("keep secrets out of the SQL: put the address with its login into `schema_registry_env`".into()),
        false => http::url(text),
    }),
    Rule::secret("schema_registry_env"),
    Rule::optional("schema_file", |text| match is_avro(text) || text.ends_with(".proto") {
        true => Ok(()),
        false => Err("name a file that ends with .avsc or .proto".into()),
    }),
    Rule::optional("message", rule::word).needs("schema_file"),
    Rule::optional("framing", |text| rule::one_of(text, &["none", "confluent"])).needs("schema_file"),
];

const MOST_SCHEMAS: usize = 1_000;
const MOST_REFERENCES: usize = 200;
/// The registry's code for an id that it does not know. Any other 404 means a wrong address.
const NO_SUCH_SCHEMA: u32 = 40_403;

pub fn conflict(options: &Options) -> Option<Conflict> {
    let has_registry = options.get("schema_registry").or(options.get("schema_registry_env")).is_some();
    let (name, help) = match (options.get("schema_file"), options.get("format")) {
        (Some(_), _) if has_registry => ("schema_file", "remove either `schema_file` or the registry"),
        (Some(file), Some(format)) if is_avro(file) != format.eq_ignore_ascii_case("avro") => {
            ("schema_file", "Avro needs a file that ends with .avsc, and Protobuf one with .proto")
        }
        (None, Some(_)) if !has_registry => ("format", "add `schema_registry` or `schema_file`"),
        _ => return None,
    };
    Some((name, help.into()))
}

pub enum Schemas {
    /// Messages are JSON.
    None,
    AvroFile {
        schema: Avro,
        is_framed: bool,
    },
    ProtobufFile {
        schema: Protobuf,
        message: Option<MessageDescriptor>,
    },
    /// With the reason for each that cannot be used.
    Registry {
        endpoint: Box<Endpoint>,
        known: BTreeMap<u32, Drafted<Registered>>,
    },
}

pub enum Registered {
    Json,
    Avro(Avro),
    Protobuf(Protobuf),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

/// Confluent's framing is a zero, the schema's id in four bytes, and the rest.
pub fn frame(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (id, rest) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), rest))
}

fn is_avro(file: &str) -> bool {
    file.ends_with(".avsc")
}

impl Schemas {
    pub fn new(options: &Options) -> Result<Self> {
        if let Some(url) = options.secret("schema_registry")? {
            // It shares the broker's certificates, and not its login.
            let of_tls = options.0.iter().filter(|(name, _)| crate::tls::RULES.iter().any(|rule| rule.name == *name));
            let options = Options(of_tls.map(|(name, value)| (name.clone(), value.clone())).collect());
            return Ok(Self::Registry { endpoint: Endpoint::at(&url, &options)?.into(), known: BTreeMap::new() });
        }
        let (Some(path), Some(text)) = (options.get("schema_file"), options.file("schema_file")?) else {
            return Ok(Self::None);
        };
        let is_framed = options.says("framing", "confluent");
        let schemas = match is_avro(path) {
            true => Avro::new(&text, &[]).map(|schema| Self::AvroFile { schema, is_framed }),
            false => Protobuf::new(&text, &[], Path::new(path).parent()).and_then(|schema| {
                let message = if is_framed { None } else { Some(schema.message(options.get("message"))?) };
                Ok(Self::ProtobufFile { schema, message })
            }),
        };
        Ok(schemas.map_err(|cause| format!("the schema {path} cannot be used: {cause}"))?)
    }

    pub async fn fetch(&mut self, ids: BTreeSet<u32>) -> Result<()> {
        let Self::Registry { endpoint, known } = self else { return Ok(()) };
        // One that is unknown may be registered by now.
        let is_full = known.len() >= MOST_SCHEMAS;
        known.retain(|_, schema| schema.is_ok() && !is_full);
        for id in Vec::from_iter(ids.into_iter().filter(|id| !known.contains_key(id))) {
            let schema =
                fetch(endpoint, id).await.map_err(|it| format!("the schema registry fails: {}", it.message))?;
            known.insert(id, schema.map_err(|cause| format!("its schema {id} cannot be used: {cause}")));
        }
        Ok(())
    }

    /// `None` if it is JSON already.
    pub fn of_value(&self, bytes: &[u8]) -> Drafted<Option<Vec<u8>>> {
        let framed = || frame(bytes).ok_or("the message lacks Confluent's framing, a zero and its schema's id");
        match self {
            Self::None => Ok(None),
            Self::AvroFile { schema, is_framed } => schema.json(if *is_framed { framed()?.1 } else { bytes }).map(Some),
            Self::ProtobufFile { message: Some(message), .. } => protobuf::json(message.clone(), bytes).map(Some),
            Self::ProtobufFile { schema, .. } => schema.framed_json(framed()?.1).map(Some),
            Self::Registry { known, .. } => {
                let Some((id, rest)) = frame(bytes) else { return Ok(None) };
                match known.get(&id).ok_or("its schema is not known")?.as_ref()? {
                    Registered::Json => Ok(Some(rest.to_vec())),
                    Registered::Avro(schema) => schema.json(rest).map(Some),
                    Registered::Protobuf(schema) => schema.framed_json(rest).map(Some),
                }
            }
        }
    }

    /// A file has the schema of the values alone.
    pub fn of_key(&self, bytes: &[u8]) -> Drafted<Option<Vec<u8>>> {
        match self {
            Self::Registry { .. } => self.of_value(bytes).map_err(|cause| format!("the key: {cause}")),
            _ => {
                Ok(frame(bytes).map(|(_, rest)| rest.to_vec()).filter(|rest| matches!(rest.first(), Some(b'{' | b'"'))))
            }
        }
    }
}

async fn fetch(registry: &Endpoint, id: u32) -> Result<Drafted<Registered>> {
    let Some(own) = get(registry, &["schemas", "ids", &id.to_string()]).await? else {
        return Ok(Err("the registry does not have it".into()));
    };
    // Depth first, so that each comes after those that it refers to.
    let (mut references, mut seen) = (Vec::new(), BTreeSet::new());
    let mut path = vec![(String::new(), own)];
    let own = loop {
        let Some((name, mut entry)) = path.pop() else { return Err("it gives no schema".into()) };
        let Some(Reference { name: next, subject, version }) = entry.references.as_mut().and_then(Vec::pop) else {
            if path.is_empty() {
                break entry;
            }
            references.push((name, entry.schema));
            continue;
        };
        path.push((name, entry));
        if seen.len() >= MOST_REFERENCES {
            return Ok(Err(format!("it has more than {MOST_REFERENCES} references")));
        } else if seen.insert(next.clone()) {
            let found = get(registry, &["subjects", &subject, "versions", &version.to_string()]).await?;
            path.push((next, found.ok_or_else(|| format!("it lacks version {version} of {subject}"))?));
        }
    };
    Ok(match own.schema_type.as_deref() {
        None | Some("AVRO") => Avro::new(&own.schema, &references).map(Registered::Avro),
        Some("PROTOBUF") => Protobuf::new(&own.schema, &references, None).map(Registered::Protobuf),
        Some(_) => Ok(Registered::Json),
    })
}

async fn get(registry: &Endpoint, path: &[&str]) -> Result<Option<Entry>> {
    let mut url = registry.below(path);
    // A schema may refer to a version that has since been deleted softly.
    url.set_query((path[0] == "subjects").then_some("deleted=true"));
    let answer = http::send(registry.request(Method::GET, url)).await?;
    let code = || serde_json::from_slice::<serde_json::Value>(&answer.body).unwrap_or_default()["error_code"].clone();
    if answer.status == StatusCode::NOT_FOUND && code() == NO_SUCH_SCHEMA {
        return Ok(None);
    }
    Ok(Some(serde_json::from_slice(&registry.judge(answer, &[])?)?))
}
