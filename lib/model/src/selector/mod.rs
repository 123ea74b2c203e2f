//! Label selectors and field selectors.
//!
//! A selector is a list of requirements that must all hold, so the empty one selects everything. A
//! [`LabelSelector`] asks about labels, which any object may carry. A [`FieldSelector`] asks about the few fields that
//! a kind offers for it. Neither knows what an object looks like: the caller passes a function that looks a name up.

mod field;
mod label;

pub use field::FieldSelector;
pub use label::LabelSelector;

/// The longest selector that is read. It is run on every object of a list and every change of a watch. This leaves room
/// for the rest of a request within 64 KiB, past which HTTP refuses it without a word about the selector.
pub const MAX_SELECTOR_BYTES: usize = 60 * 1024;

/// Why some text is not a selector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SelectorError {
    #[error("the selector is longer than the limit of {MAX_SELECTOR_BYTES} bytes")]
    TooLong,
    #[error("expected {expected}, but found {found}")]
    Syntax { expected: &'static str, found: String },
    #[error("invalid label key {key:?}: {form}")]
    Key { key: String, form: &'static str },
    #[error("invalid value {value:?}: {form}")]
    Value { value: String, form: &'static str },
}

fn check_length(text: &str) -> Result<(), SelectorError> {
    if text.len() > MAX_SELECTOR_BYTES { Err(SelectorError::TooLong) } else { Ok(()) }
}
