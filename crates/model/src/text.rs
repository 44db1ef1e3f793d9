//! The text in a value. Most are short keys, so what matters is to make, compare and copy those without a call.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const SHORT: usize = 20;

/// Text of up to 20 bytes is held inline, and longer text is shared, so a clone never allocates.
#[derive(Clone, PartialEq, Eq)]
pub struct Text(Form);

#[derive(Clone, PartialEq, Eq)]
enum Form {
    /// The bytes after the text are zero.
    Short(Len, [u8; SHORT]),
    Long(Arc<str>),
}

macro_rules! lengths {
    ($($len:ident)*) => {
        /// The numbers that it lacks tell the other kinds of `Value` apart, which so takes no more room than a text.
        /// As a single byte it would leave three more for text, but moving a value would take odd and slow steps.
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(u32)]
        enum Len { $($len),* }
        const LENS: [Len; SHORT + 1] = [$(Len::$len),*];
    };
}
lengths!(L0 L1 L2 L3 L4 L5 L6 L7 L8 L9 L10 L11 L12 L13 L14 L15 L16 L17 L18 L19 L20);

impl Text {
    #[inline]
    pub fn new(text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        Self(LENS.get(text.len()).map_or_else(|| Form::Long(text.into()), |&len| Form::Short(len, Self::padded(text))))
    }

    /// As `new(&whole[part])`. Reading a fixed size and masking it is several times quicker than copying a few bytes.
    #[inline(always)]
    pub(crate) fn within(whole: &str, part: Range<usize>) -> Self {
        const MASKS: [[u8; SHORT]; 2] = [[u8::MAX; SHORT], [0; SHORT]];
        let (padded, text) = (whole.as_bytes()[part.start..].first_chunk::<SHORT>(), &whole[part]);
        let Some(&len) = LENS.get(text.len()) else { return Self(Form::Long(text.into())) };
        let padded = match padded {
            Some(padded) => padded,
            None => &Self::padded(text),
        };
        let mask = &MASKS.as_flattened()[SHORT - text.len()..][..SHORT];
        let head = |bytes: &[u8]| bytes.first_chunk().map_or(0, |head| u32::from_ne_bytes(*head));
        let tail = |bytes: &[u8]| bytes.last_chunk().map_or(0, |tail| u128::from_ne_bytes(*tail));
        let mut bytes = [0; SHORT];
        bytes[..4].copy_from_slice(&(head(padded) & head(mask)).to_ne_bytes());
        bytes[4..].copy_from_slice(&(tail(padded) & tail(mask)).to_ne_bytes());
        Self(Form::Short(len, bytes))
    }

    #[inline]
    fn padded(short: &str) -> [u8; SHORT] {
        let mut bytes = [0; SHORT];
        bytes[..short.len()].copy_from_slice(short.as_bytes());
        bytes
    }

    #[inline(always)]
    #[allow(unsafe_code, reason = "checking it again would cost more than most uses of it")]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            // SAFETY: they are the bytes of a `str`, in which at most ASCII letters have changed their case.
            Form::Short(len, bytes) => unsafe { str::from_utf8_unchecked(&bytes[..*len as usize]) },
            Form::Long(text) => text,
        }
    }

    #[inline(always)]
    pub fn is_heap_allocated(&self) -> bool {
        matches!(self.0, Form::Long(_))
    }

    /// With the letters of ASCII in lower case.
    pub fn ascii_lowercase_of(text: &str) -> Self {
        let mut text = Self::new(text);
        match &mut text.0 {
            Form::Short(_, bytes) => bytes.make_ascii_lowercase(),
            Form::Long(text) => Arc::make_mut(text).make_ascii_lowercase(),
        }
        text
    }
}

impl Default for Text {
    fn default() -> Self {
        Self::new("")
    }
}

impl Deref for Text {
    type Target = str;

    #[inline(always)]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Text {
    #[inline(always)]
    fn as_ref(&self) -> &str {
        self
    }
}

impl Ord for Text {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let words = |bytes: &[u8; SHORT]| {
            let (head, tail) = (bytes.first_chunk().copied(), bytes.last_chunk().copied());
            (head.map(u128::from_be_bytes), tail.map(u32::from_be_bytes))
        };
        match (&self.0, &other.0) {
            (Form::Short(len, own), Form::Short(other_len, other)) => {
                (words(own), *len as u32).cmp(&(words(other), *other_len as u32))
            }
            _ => self.as_str().cmp(other),
        }
    }
}

impl PartialOrd for Text {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Text {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

macro_rules! from_texts {
    ($($from:ty),*) => {$(
        impl From<$from> for Text {
            #[inline]
            fn from(text: $from) -> Self {
                Self::new(text)
            }
        }
    )*};
}
from_texts!(&str, &String, String, std::borrow::Cow<'_, str>);

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.as_str().into()
    }
}

impl<T> FromIterator<T> for Text
where
    String: FromIterator<T>,
{
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        Self::new(String::from_iter(parts))
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        smol_str::SmolStr::deserialize(deserializer).map(Self::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_equals_its_copy_wherever_it_lies() {
        let whole = "Zahlung für Köln\0 bestätigt, 接続 and some More after that";
        let edges = Vec::from_iter((0..=whole.len()).filter(|&at| whole.is_char_boundary(at)));
        for (start, end) in edges.iter().flat_map(|&start| edges.iter().map(move |&end| (start, end.max(start)))) {
            let (part, text) = (Text::within(whole, start..end), &whole[start..end]);
            assert_eq!((&part, part.as_str()), (&Text::new(text), text));
            for other in
                [&whole[..start], &whole[start..], &text[..text.floor_char_boundary(text.len() / 2)], "Zahlung"]
            {
                assert_eq!(part.cmp(&Text::new(other)), text.cmp(other));
            }
            assert_eq!(Text::ascii_lowercase_of(text), Text::new(text.to_ascii_lowercase()));
        }
        assert_ne!(Text::new("a"), Text::new("a\0"));
    }
}
