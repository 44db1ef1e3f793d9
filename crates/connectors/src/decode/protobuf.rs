//! One Protobuf message as JSON, with the fields' names as the schema spells them, and with their defaults.

use std::path::Path;

use epzilla_formats::MAX_RECORD_BYTES;
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor, SerializeOptions};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver, IncludeFileResolver};
use protox::{Compiler, Error};

use super::Drafted;

const OWN_NAME: &str = "schema.proto";
const AS_DECLARED: SerializeOptions =
    SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false).stringify_64_bit_integers(false);

pub struct Protobuf(FileDescriptor);

/// Files by name.
struct Texts(Vec<(String, String)>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let (_, text) = self.0.iter().find(|(own, _)| own == name).ok_or_else(|| Error::file_not_found(name))?;
        File::from_source(name, text)
    }
}

impl Protobuf {
    /// It may import the `references`, by their names, Google's well-known types, and the files in `folder`.
    pub fn new(text: &str, references: &[(String, String)], folder: Option<&Path>) -> Drafted<Self> {
        let mut files = ChainFileResolver::new();
        files.add(Texts([&[(OWN_NAME.into(), text.into())], references].concat()));
        files.add(GoogleFileResolver::new());
        folder.into_iter().for_each(|folder| files.add(IncludeFileResolver::new(folder.into())));
        let mut compiler = Compiler::with_file_resolver(files);
        // Only this form has the line and the column.
        compiler.open_file(OWN_NAME).map_err(|cause| format!("{cause:?}").replace(OWN_NAME, "line"))?;
        Ok(Self(compiler.descriptor_pool().get_file_by_name(OWN_NAME).ok_or("it is empty")?))
    }

    /// By its name, with or without the package. Without a name, the file's only one.
    pub fn message(&self, name: Option<&str>) -> Drafted<MessageDescriptor> {
        let is_meant =
            |message: &MessageDescriptor| name.is_none_or(|name| [message.name(), message.full_name()].contains(&name));
        match (&Vec::from_iter(self.0.messages().filter(is_meant))[..], name) {
            ([only], _) => Ok(only.clone()),
            (_, Some(name)) if let Some(nested) = self.0.parent_pool().get_message_by_name(name) => Ok(nested),
            _ => {
                let names = Vec::from_iter(self.0.messages().map(|message| message.name().to_owned()));
                Err(format!("set `message` to one of its messages: {}", names.join(", ")))
            }
        }
    }

    /// In Confluent's framing, the message's place in the file comes first: a count and as many indexes, as zigzag
    /// varints. A count of 0 stands for the first message.
    pub fn framed_json(&self, mut bytes: &[u8]) -> Drafted<Vec<u8>> {
        let mut number = || decode_varint(&mut bytes).ok().filter(|it| it % 2 == 0).map(|it| (it / 2) as usize);
        let mut find = || match number()? {
            0 => self.0.messages().next(),
            count => {
                let outer = self.0.messages().nth(number()?);
                (1..count).try_fold(outer?, |outer, _| outer.child_messages().nth(number()?))
            }
        };
        json(find().ok_or("the message's frame names no type of its Protobuf schema")?, bytes)
    }
}

pub fn json(message: MessageDescriptor, bytes: &[u8]) -> Drafted<Vec<u8>> {
    let unfit = |cause: &dyn std::fmt::Display| format!("the message is not Protobuf of its schema: {cause}");
    let message = DynamicMessage::decode(message, bytes).map_err(|cause| unfit(&cause))?;
    let mut out = Bounded(Vec::new());
    message
        .serialize_with_options(&mut serde_json::Serializer::new(&mut out), &AS_DECLARED)
        .map_err(|it| unfit(&it))?;
    Ok(out.0)
}

/// Two bytes can stand for a message with hundreds of defaults.
struct Bounded(Vec<u8>);

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_RECORD_BYTES {
            return Err(std::io::Error::other(format!("as JSON it has more than {} MiB", MAX_RECORD_BYTES >> 20)));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
