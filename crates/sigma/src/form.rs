//! The forms in which a field is tested, and the SQL that computes each from the field's text.
//!
//! A rule does not say whether a field holds one value or a list, and a list matches if one of its elements does. So
//! most tests read the field's **terms**: its values in lower case, each between two marks.
//!
//! ```text
//! "C:\\Cmd.exe"   ¦c:\cmd.exe¦        equals     contains(x, '¦start¦')
//! ["Start", 4]    ¦start¦4¦           endswith   contains(x, '.exe¦')
//! ```
//!
//! Nearly every test is then a search for a fixed piece of text, which the predicate index answers for all rules in
//! one pass.

/// Stands between terms. The function `search_term` uses both of these.
pub const MARK: char = '¦';
/// Replaces a mark in an event or a rule, so that no value can pass for two.
pub const NOT_MARK: char = '\u{fffd}';

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// As the event has it.
    Text,
    /// The text, unless it is a list's.
    Single,
    Terms,
    /// Terms that keep their letter case.
    CasedTerms,
    /// A list's elements, one to a line. NULL for any other value.
    Lines,
    Number,
    Address,
    /// The time that the text shows, whatever its offset.
    Clock,
    /// Whether the event has the field, even as `null`.
    Presence,
}

impl Form {
    /// Follows the field's name in that of the column.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Terms => "",
            Self::Text => "text",
            Self::Single => "single",
            Self::CasedTerms => "cased",
            Self::Lines => "lines",
            Self::Number => "number",
            Self::Address => "address",
            Self::Clock => "clock",
            Self::Presence => "exists",
        }
    }

    pub fn of_field(self, text: &str) -> String {
        // A column has the same text for a list and for a string that spells one. In the record, the string has quotes.
        let is_list = format!("{text} LIKE '[%]' AND json_valid({text}) AND NOT contains(record, to_json({text}))");
        let elements = format!("array_to_string(json_array_elements({}), '{MARK}')", unmarked(text));
        match self {
            Self::Text => text.into(),
            Self::Single => format!("if({is_list}, NULL, {text})"),
            Self::Terms => format!("if({is_list}, lower('{MARK}' || {elements} || '{MARK}'), search_term({text}))"),
            Self::CasedTerms => format!("'{MARK}' || if({is_list}, {elements}, {}) || '{MARK}'", unmarked(text)),
            Self::Lines => format!("if({is_list}, array_to_string(json_array_elements({text}), chr(10)))"),
            Self::Number => format!("TRY_CAST({text} AS DECIMAL)"),
            Self::Address => format!("TRY_CAST({text} AS INET)"),
            Self::Clock => {
                format!(r"TRY_CAST(regexp_replace({text}, '(:[\d.]+) ?[+-]\d\d:?\d\d$', '\1') AS TIMESTAMP)")
            }
            Self::Presence => format!("{text} IS NOT NULL"),
        }
    }

    /// For keywords, whose terms are all the values in a record.
    pub fn of_record(self) -> String {
        match self {
            Self::Terms => format!("lower({})", Self::CasedTerms.of_record()),
            Self::CasedTerms => {
                // Once the escaped quotes are spelled otherwise, every quote starts or ends a string. Marks take the
                // place of those and of the keys, which leaves the inside of one JSON string, ready to be unescaped.
                let record = unmarked("record");
                let plain = format!(r#"replace(replace({record}, '\\', '\u005c'), '\"', '\u0022')"#);
                let values = format!(r#"regexp_replace({plain}, '[{{,]\s*"[^"]*"\s*:|["\t\r\n]', '{MARK}', 'g')"#);
                let unescaped = format!(r#"json_value('"' || {values} || '"', '$')"#);
                format!("'{MARK}' || coalesce(if(starts_with(record, '{{'), {unescaped}), {record}) || '{MARK}'")
            }
            Self::Lines => format!("replace({}, '{MARK}', chr(10))", Self::CasedTerms.of_record()),
            _ => self.of_field("record"),
        }
    }
}

fn unmarked(text: &str) -> String {
    format!("replace({text}, '{MARK}', '{NOT_MARK}')")
}
