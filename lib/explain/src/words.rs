//! Formats counts, lists and shell words for messages.

use std::fmt::Display;

/// A list names this many, and counts the rest.
const MAX_NAMED: usize = 4;

/// As in `1 Pod` and `2 Pods`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// As in `a, b, c, d and 7 more`.
pub(crate) fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(MAX_NAMED).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// As a selector is written: `app=web,tier=front`.
pub(crate) fn labels(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    Vec::from_iter(pairs.into_iter().map(|(key, value)| format!("{key}={value}"))).join(",")
}

/// At most `max` characters of a text, with a mark if there were more.
pub(crate) fn shortened(text: &str, max: usize) -> String {
    text.char_indices().nth(max).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// A text as one word that a shell takes literally.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+@=:,".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_names_four_and_counts_the_rest() {
        assert_eq!(some_of(1..=4), "1, 2, 3, 4");
        assert_eq!(some_of(1..=11), "1, 2, 3, 4 and 7 more");
    }

    #[test]
    fn a_word_is_quoted_only_if_the_shell_would_interpret_it() {
        let words = ["app=web", "", "$(id)", "it's"].map(shell_word);
        assert_eq!(words, ["app=web", "''", "'$(id)'", r"'it'\''s'"]);
    }
}
