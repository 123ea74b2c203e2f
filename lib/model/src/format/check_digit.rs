//! The formats whose last digit is a checksum of the others: ISBNs and card numbers.

/// The sum of an ISBN's `length` digits, each times the weight of its place. The last of ten may be `X`.
fn isbn_sum(text: &str, length: u32, weight: fn(u32) -> u32) -> Option<u32> {
    let mut digits = text.chars().filter(|next| !next.is_ascii_whitespace() && *next != '-');
    let value =
        |place, digit: char| if (length, place, digit) == (10, 10, 'X') { Some(10) } else { digit.to_digit(10) };
    let sum = (1..=length).map(|place| Some(value(place, digits.next()?)? * weight(place))).sum::<Option<u32>>();
    sum.filter(|_| digits.next().is_none())
}

pub(super) fn is_isbn10(text: &str) -> bool {
    isbn_sum(text, 10, |place| place).is_some_and(|sum| sum % 11 == 0)
}

pub(super) fn is_isbn13(text: &str) -> bool {
    isbn_sum(text, 13, |place| if place % 2 == 0 { 3 } else { 1 }).is_some_and(|sum| sum % 10 == 0)
}

/// A known issuer's prefix and length, and Luhn's check digit. Anything may stand between the digits.
pub(super) fn is_card_number(text: &str) -> bool {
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
