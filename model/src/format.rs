//! The formats that a schema can ask of a string: `format: date-time`.
//!
//! Most are named after a standard, but what counts is what Kubernetes lets through, since objects that it accepts
//! must be accepted here. It is often more lenient than the standard, and now and then stricter. The comments say
//! where.

use std::net::Ipv6Addr;
use std::sync::LazyLock;

use jiff::SignedDuration;
use jiff::civil::Date;

use crate::pattern::Pattern;

/// Whether a text matches a fixed pattern, which is read once.
macro_rules! fits {
    ($text:expr, $pattern:expr) => {{
        static PATTERN: LazyLock<Pattern> = LazyLock::new(|| Pattern::new($pattern).expect("a tested constant"));
        PATTERN.is_match($text)
    }};
}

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

/// What a string of the format `duration` means: Go's `1h30m` or `-1.5s`, or words such as `3 days`.
pub fn duration(text: &str) -> Option<SignedDuration> {
    go_nanoseconds(text).or_else(|| worded_nanoseconds(text)).map(SignedDuration::from_nanos)
}

const SECOND: i64 = 1_000_000_000;
const HOUR: i64 = 3600 * SECOND;
/// Each unit's symbols, the start of its name, and its length in nanoseconds. Go itself stops at hours.
const UNITS: [(&[&str], &str, i64); 8] = [
    (&["ns"], "nano", 1),
    (&["us", "\u{b5}s", "\u{3bc}s"], "micro", 1000),
    (&["ms"], "milli", 1_000_000),
    (&["s"], "sec", SECOND),
    (&["m"], "min", 60 * SECOND),
    (&["h", "hr"], "hour", HOUR),
    (&["d"], "day", 24 * HOUR),
    (&["w", "wk"], "week", 7 * 24 * HOUR),
];

fn go_nanoseconds(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0_i128;
    loop {
        let whole = take(&mut rest, |next| next.is_ascii_digit());
        rest = rest.strip_prefix('.').unwrap_or(rest);
        let fraction = take(&mut rest, |next| next.is_ascii_digit());
        let symbol = take(&mut rest, |next| !next.is_ascii_digit() && next != '.');
        let (.., unit) = UNITS.iter().find(|(symbols, _, unit)| symbols.contains(&symbol) && *unit <= HOUR)?;
        if symbol == "hr" || whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let whole = if whole.is_empty() { 0 } else { whole.parse::<u64>().ok()? };
        let part = fraction.bytes().rev().fold(0, |part, digit| (part + i64::from(digit - b'0') * unit) / 10);
        total = total.checked_add(i128::from(whole) * i128::from(*unit) + i128::from(part))?;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
    }
}

/// Adds up each whole number that has a unit after it, and skips all else: `-1.5 days` is five days.
fn worded_nanoseconds(mut rest: &str) -> Option<i64> {
    let mut total = None::<i64>;
    while !rest.is_empty() {
        take(&mut rest, |next| !next.is_ascii_digit());
        let count = take(&mut rest, |next| next.is_ascii_digit());
        take(&mut rest, |next| next.is_ascii_whitespace());
        let word = take(&mut rest, |next| next.is_ascii_alphabetic() || next == '\u{b5}').to_ascii_lowercase();
        if word.is_empty() {
            continue;
        }
        let count = count.parse::<i64>().ok()?;
        let unit = UNITS.iter().find(|(symbols, name, _)| symbols.contains(&word.as_str()) || word.starts_with(name));
        if let Some((.., unit)) = unit {
            // Kubernetes lets this overflow, rather than refuse it.
            total = Some(total.unwrap_or(0).wrapping_add(count.wrapping_mul(*unit)));
        }
    }
    total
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

/// How long an IP address is. Its numbers may have zeros in front, as they could in Go when this format was made.
fn address_bits(text: &str) -> Option<u8> {
    let is_v4 = |text: &str| text.split('.').count() == 4 && text.split('.').all(|part| decimal(part).is_some());
    if is_v4(text) {
        return Some(32);
    }
    let plain = text.split(':').map(|group| match group.trim_start_matches('0') {
        "" if !group.is_empty() => "0",
        _ if is_v4(group) => "0.0.0.0",
        _ if group.contains('.') => group,
        trimmed => trimmed,
    });
    plain.collect::<Vec<_>>().join(":").parse::<Ipv6Addr>().is_ok().then_some(128)
}

fn is_cidr(text: &str) -> bool {
    let lengths = text.split_once('/').and_then(|(address, prefix)| decimal(prefix).zip(address_bits(address)));
    lengths.is_some_and(|(prefix, whole)| prefix <= whole)
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|group| is_hex(group, width))
            && matches!(text.split(separator).count() * width / 2, 6 | 8 | 20)
    })
}

/// Letters and symbols of any script count. A name without dots may have a hyphen only as its second character.
fn is_hostname(text: &str) -> bool {
    let is_word = |word: &str| fits!(word, r"^[\pL\pS\d]+$");
    let is_label = |label: &str| !label.starts_with('-') && !label.ends_with('-') && is_word(&label.replace('-', ""));
    if text.len() > 255 || text.split('.').any(|label| label.len() > 63) {
        return false;
    }
    match text.rsplit_once('.') {
        Some((labels, top)) => labels.split('.').all(is_label) && top.chars().count() > 1 && fits!(top, r"^\pL+$"),
        None if text.chars().nth(1) == Some('-') => is_word(&text.replacen('-', "", 1)),
        None => is_word(text),
    }
}

/// What could be asked for in an HTTP request: an absolute URI, an absolute path, or `*`.
fn is_uri(text: &str) -> bool {
    if text.contains(|next: char| next.is_ascii_control()) {
        return false;
    }
    let before_query = text.split('?').next().unwrap_or(text);
    let Some((_, rest)) = before_query.split_once(':').filter(|(scheme, _)| fits!(scheme, r"^[A-Za-z][-+.A-Za-z\d]*$"))
    else {
        return text == "*" || text.starts_with('/') && has_whole_escapes(before_query);
    };
    let Some(mut path) = rest.strip_prefix("//") else {
        // Nothing is asked of the likes of `mailto:a@b`.
        return !rest.starts_with('/') || has_whole_escapes(rest);
    };
    let authority = take(&mut path, |next| next != '/');
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    has_whole_escapes(rest) && fits!(user, r"^[-\w.:~!$&'()*+,;=%@]*$") && is_uri_host(host)
}

fn is_uri_host(host: &str) -> bool {
    let is_v6 = |zoned: &str| zoned.split("%25").next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    let port = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.rsplit_once(']').filter(|(inside, _)| is_v6(inside)).map(|(_, port)| port),
        None if host.contains('[') => None,
        None => Some(host.rfind(':').map_or("", |colon| &host[colon..])),
    };
    // Only a `%` and what is not ASCII may be escaped.
    port.is_some_and(|port| fits!(port, r"^(:\d*)?$")) && fits!(host, r"^([^ #%\\^`{|}]|%25|%[89A-Fa-f])*$")
}

fn has_whole_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|after| after.get(..2).is_some_and(|digits| is_hex(digits, 2)))
}

/// One mailbox of RFC 5322: `a@b`, `a@b (Name)` or `Name <a@b>`, alone or as the only member of a group.
fn is_email(text: &str) -> bool {
    fits!(text, &{
        let letter = r#"[^\x00-\x20\x7f()<>\[\]:;@\\,."]"#;
        let quoted = r#""([^\x00-\x08\n-\x1f\x7f"\\]|\\[^\x00-\x08\n-\x1f\x7f])+""#;
        let dotted = format!(r"{letter}+(\.{letter}+)*");
        // Only the outline of an IP address is asked for.
        let ip = r"\[(\d{1,3}(\.\d{1,3}){3}|([[:xdigit:]]*:){2,7}[[:xdigit:].]*)\]";
        let address = format!(r"[ \t]*({dotted}|{quoted})@[ \t]*({dotted}|{ip})");
        let comments = r"[ \t]*(\(([^()\\]|\\.|\([^()]*\))*\)[ \t]*)*";
        let name = format!(r#"([ \t]*({letter}|\.|""|{quoted}))+{comments}"#);
        let mailbox = format!(r"({address}|({name}|[ \t]*)<{address}>){comments}");
        format!("^({mailbox}|{name}:{mailbox};{comments})$")
    })
}

fn is_rgb_color(text: &str) -> bool {
    let is_level = |level: &str| decimal(level).is_some_and(|number| number.to_string() == level);
    let levels = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')'));
    levels.is_some_and(|levels| levels.split(',').count() == 3 && levels.split(',').map(str::trim_ascii).all(is_level))
}

/// The sum of an ISBN's `length` digits, each times the weight of its place. The last of ten may be `X`.
fn isbn_sum(text: &str, length: u32, weight: fn(u32) -> u32) -> Option<u32> {
    let mut digits = text.chars().filter(|next| !next.is_ascii_whitespace() && *next != '-');
    let value =
        |place, digit: char| if (length, place, digit) == (10, 10, 'X') { Some(10) } else { digit.to_digit(10) };
    let sum = (1..=length).map(|place| Some(value(place, digits.next()?)? * weight(place))).sum::<Option<u32>>();
    sum.filter(|_| digits.next().is_none())
}

fn is_isbn10(text: &str) -> bool {
    isbn_sum(text, 10, |place| place).is_some_and(|sum| sum % 11 == 0)
}

fn is_isbn13(text: &str) -> bool {
    isbn_sum(text, 13, |place| if place % 2 == 0 { 3 } else { 1 }).is_some_and(|sum| sum % 10 == 0)
}

/// A known issuer's prefix and length, and Luhn's check digit. Anything may stand between the digits.
fn is_card_number(text: &str) -> bool {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let has_issuer = match digits.len() {
        13 => digits.starts_with('4'),
        14 => fits!(&digits, "^(30[0-5]|36|38)"),
        15 => fits!(&digits, "^(1800|2131|34|37)"),
        16 => fits!(&digits, "^(35|4|5[1-5]|6011|65)"),
        _ => false,
    };
    let weighted = digits.bytes().rev().zip([1, 2].into_iter().cycle()).map(|(digit, by)| (digit - b'0') * by);
    has_issuer && weighted.map(|product| product / 10 + product % 10).sum::<u8>() % 10 == 0
}
