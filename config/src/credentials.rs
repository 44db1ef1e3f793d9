//! A file of credentials: all that one member or client needs to be let in. No error here quotes its content.

use std::io::Read;
use std::path::Path;

use toml_edit::DocumentMut;

use crate::Error;

const VERSION: i64 = 1;
const MAX_FILE_BYTES: u64 = 64 << 10;

pub type Secret = [u8; 32];

#[derive(Clone, PartialEq)]
pub struct Credentials {
    /// The certificate that vouches for the members, as PEM.
    pub authority: String,
    pub token: String,
    /// Signs what clients and members say to each other in discovery.
    pub discovery_key: Secret,
    pub member: Option<MemberSecrets>,
}

#[derive(Clone, PartialEq)]
pub struct MemberSecrets {
    /// As PEM, like `private_key`.
    pub certificate: String,
    pub private_key: String,
    /// Signs tokens, and the beacons that members believe.
    pub secret: Secret,
}

impl Credentials {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
        let text = read.map_err(|cause| cause.to_string());
        let text = text.and_then(|_| epzilla_model::read::document(&bytes).map_err(|flaw| flaw.in_full()));
        let parsed = text.and_then(|text| Self::parse(&text));
        parsed.map_err(|cause| Error(format!("cannot read the credentials in {}: {cause}", path.display())))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let document: DocumentMut = text.parse().map_err(|_| "it is not a file that `epzilla keys` has written")?;
        match document.get("version").and_then(|item| item.as_integer()) {
            Some(VERSION) => {}
            Some(other) => return Err(format!("it has format version {other}, and this release reads {VERSION}")),
            None => return Err("it has no `version`; name a file that `epzilla keys` has written".into()),
        }
        let text = |key: &str| document.get(key).and_then(|item| item.as_str()).ok_or(format!("`{key}` is missing"));
        let secret =
            |key: &str| hex::FromHex::from_hex(text(key)?).map_err(|_| format!("`{key}` is not 64 hexadecimal digits"));
        let member = || -> Result<_, String> {
            let (certificate, private_key) = (text("certificate")?.into(), text("private_key")?.into());
            Ok(MemberSecrets { certificate, private_key, secret: secret("secret")? })
        };
        Ok(Self {
            authority: text("authority")?.into(),
            token: text("token")?.into(),
            discovery_key: secret("discovery_key")?,
            member: document.contains_key("secret").then(member).transpose()?,
        })
    }

    pub fn to_toml(&self) -> String {
        let mut document = DocumentMut::new();
        document["version"] = VERSION.into();
        document["token"] = (&self.token).into();
        document["discovery_key"] = hex::encode(self.discovery_key).into();
        document["authority"] = (&self.authority).into();
        if let Some(MemberSecrets { certificate, private_key, secret }) = &self.member {
            document["secret"] = hex::encode(secret).into();
            document["certificate"] = certificate.into();
            document["private_key"] = private_key.into();
        }
        format!("# Credentials for an epzilla system. Keep them secret.\n{document}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"
        version = 1
        token = "t0ken"
        discovery_key = "0101010101010101010101010101010101010101010101010101010101010101"
        authority = "a"
        secret = "0202020202020202020202020202020202020202020202020202020202020202"
        certificate = "c"
        private_key = "k"
    "#;

    #[test]
    fn stored_credentials_still_open() {
        let member = Some(MemberSecrets { certificate: "c".into(), private_key: "k".into(), secret: [2; 32] });
        let expected = Credentials { authority: "a".into(), token: "t0ken".into(), discovery_key: [1; 32], member };
        assert!(Credentials::parse(STORED).unwrap() == expected);
        assert!(Credentials::parse(&expected.to_toml()).unwrap() == expected);
    }

    #[test]
    fn an_error_quotes_no_secret() {
        for (sound, damaged) in [("\"t0ken\"", "t0ken"), ("0202\"", "0202z\""), ("version = 1", "version = 2")] {
            let error = Credentials::parse(&STORED.replace(sound, damaged)).err().unwrap();
            assert!(!error.contains("t0ken") && !error.contains("0202"), "{error}");
        }
    }
}
