//! The formats that a schema can ask of a string: `format: date-time`.
//!
//! Most are named after a standard, but what counts is what Kubernetes lets through, since objects that it accepts
//! must be accepted here. It is often more lenient than the standard, and now and then stricter. The comments say
//! where.

/// Whether a text matches a fixed pattern, which is read once.
macro_rules! fits {
    ($text:expr, $pattern:expr) => {{
        use std::sync::LazyLock;

        use crate::pattern::Pattern;

        static PATTERN: LazyLock<Pattern> = LazyLock::new(|| Pattern::new($pattern).expect("a tested constant"));
        PATTERN.is_match($text)
    }};
}

// These come after the macro, so that they can use it.
mod check_digit;
mod duration;
mod network;

use std::net::Ipv6Addr;

use jiff::civil::Date;

use self::check_digit::{is_card_number, is_isbn10, is_isbn13};
pub use self::duration::{duration, go_duration};
use self::network::{address_bits, is_cidr, is_email, is_hostname, is_mac, is_uri};

/// A format that Kubernetes checks.
#[derive(Clone, Copy, Debug)]
pub struct Format(fn(&str) -> bool);

impl Format {
    /// The format of this name, in which hyphens do not count. Any other name is allowed in a schema, and ignored.
    /// So are `k8s-short-name` and `k8s-long-name`: Kubernetes 1.34 knows them, but keeps to the formats of 1.33.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self(match name.replace('-', "").as_str() {
            "bsonobjectid" => |text| is_hex(text, 24),
            "byte" => is_base64,
            "cidr" => is_cidr,
            "creditcard" => is_card_number,
            "date" => is_date,
            "datetime" => is_date_time,
            "duration" => |text| duration(text).is_some(),
            "email" => is_email,
            "hexcolor" => |text| [3, 6].iter().any(|&length| is_hex(text.strip_prefix('#').unwrap_or(text), length)),
            "hostname" => is_hostname,
            "ipv4" => |text| text.contains('.') && address_bits(text).is_some(),
            "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
            "isbn" => |text| is_isbn10(text) || is_isbn13(text),
            "isbn10" => is_isbn10,
            "isbn13" => is_isbn13,
            "mac" => is_mac,
            "password" => |_| true,
            "rgbcolor" => is_rgb_color,
            "ssn" => |text| fits!(text, r"^\d\d\d[ -]\d\d[ -]\d\d\d\d$"),
            "uri" => is_uri,
            "uuid" => |text| uuid_marks(text).is_some(),
            "uuid3" => |text| matches!(uuid_marks(text), Some((3, _))),
            "uuid4" => |text| matches!(uuid_marks(text), Some((4, 8..=11))),
            "uuid5" => |text| matches!(uuid_marks(text), Some((5, 8..=11))),
            _ => return None,
        }))
    }

    /// Whether `text` has this format.
    pub fn allows(self, text: &str) -> bool {
        self.0(text)
    }
}

/// Takes the characters that are `wanted` off the start of `rest`.
fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, left) = rest.split_at(rest.find(|next| !wanted(next)).unwrap_or(rest.len()));
    *rest = left;
    taken
}

fn is_date(text: &str) -> bool {
    fits!(text, r"^\d{4}-\d\d-\d\d$") && text.parse::<Date>().is_ok()
}

/// Any character may stand for the decimal point, any digits for the offset, and what follows a second `T` is ignored.
fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['T', 't']);
    parts.next().is_some_and(is_date)
        && parts.next().is_some_and(|time| fits!(time, r"^([01]\d|2[0-3])(:[0-5]\d){2}(.\d+)?([Zz]|[-+]\d\d:\d\d)$"))
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn decimal(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// Padded, on one line, and not empty.
fn is_base64(text: &str) -> bool {
    let digits = text.trim_end_matches('=');
    !digits.is_empty()
        && text.len().is_multiple_of(4)
        && text.len() - digits.len() <= 2
        && digits.bytes().all(|digit| digit.is_ascii_alphanumeric() || matches!(digit, b'+' | b'/'))
}

/// The digits that tell a UUID's version and variant. Each of its hyphens may be left out.
fn uuid_marks(text: &str) -> Option<(u32, u32)> {
    let mut digits = text.chars().filter_map(|digit| digit.to_digit(16));
    fits!(text, r"^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){4}[[:xdigit:]]{8}$").then_some(())?;
    Some((digits.nth(12)?, digits.nth(3)?))
}

fn is_rgb_color(text: &str) -> bool {
    let is_level = |level: &str| decimal(level).is_some_and(|number| number.to_string() == level);
    let levels = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')'));
    levels.is_some_and(|levels| levels.split(',').count() == 3 && levels.split(',').map(str::trim_ascii).all(is_level))
}
