//! Whether one name may have been meant for another.

/// They differ in case, or in a letter or two. `v1` and `v2` differ in one character, but are not a typo.
pub(super) fn is_typo(one: &str, other: &str) -> bool {
    let (one, other) = (one.to_lowercase(), other.to_lowercase());
    let digits = |text: &str| String::from_iter(text.chars().filter(char::is_ascii_digit));
    let max = (one.len().max(other.len()) / 3).min(2);
    digits(&one) == digits(&other) && strsim::damerau_levenshtein(&one, &other) <= max
}

/// The same, or one is a word of the other.
pub(super) fn are_alike(one: &str, other: &str) -> bool {
    let is_part = |whole: &str, part: &str| whole.split(['-', '.', '/', '_']).any(|it| it.eq_ignore_ascii_case(part));
    let starts = |whole: &str, part: &str| whole.strip_prefix(part).is_some_and(|rest| rest.starts_with('-'));
    is_typo(one, other) || [(one, other), (other, one)].iter().any(|(a, b)| is_part(a, b) || starts(a, b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_swapped_letters_are_typos_and_other_digits_are_not() {
        assert!(is_typo("Web", "web") && is_typo("fronetnd", "frontend"));
        assert!(!is_typo("web-v1", "web-v2") && !is_typo("web", "api"));
    }
}
