//! Turns text into the `cel` crate's syntax tree.
//!
//! The parser bounds how deep brackets nest, but a tree also grows tall without any: `a.b.c`, `1 + 2 + 3`. Copying or
//! dropping such a tree recurses, so its height is measured on the text, before there is a tree.

use cel::IdedExpr;
use cel::parser::PrattParser;

/// The longest expression, in characters, as upstream.
const MAX_LENGTH: usize = 100_000;
/// As upstream. It bounds every recursion over an expression, its type or its value.
pub(crate) const MAX_HEIGHT: usize = 250;
/// A bracket takes the parser far more stack than a link in a chain does.
const MAX_BRACKETS: u16 = 50;

pub(crate) const TOO_DEEP: &str = "the expression nests too deep: split it into several";

/// The letters that may follow a backslash in a string, with what each stands for.
pub(crate) const CONTROL_ESCAPES: [(char, char); 7] =
    [('a', '\x07'), ('b', '\x08'), ('f', '\x0c'), ('n', '\n'), ('r', '\r'), ('t', '\t'), ('v', '\x0b')];

pub(crate) fn parse(source: &str) -> Result<IdedExpr, String> {
    if source.chars().count() > MAX_LENGTH {
        return Err(format!("the expression is longer than {MAX_LENGTH} characters"));
    }
    measure(source.as_bytes())?;
    // Past a first error, the parser and `measure` need not agree on what is inside a string.
    let parser = PrattParser::new().error_recovery_limit(0).max_recursion_depth(MAX_BRACKETS);
    parser.enable_optional_syntax(true).parse(source).map_err(|failure| {
        let is_too_deep = failure.errors.iter().any(|error| error.msg.contains("recursion limit"));
        match failure.errors.iter().find(|error| error.pos.0 > 0 && !is_too_deep) {
            Some(error) => format!("ERROR: <input>:{}:{}: {}", error.pos.0, error.pos.1, error.msg),
            None => TOO_DEEP.to_owned(),
        }
    })
}

/// What has been seen within one pair of brackets. `&&` and `||` add nothing, since their chains are balanced.
#[derive(Default)]
struct Level {
    /// The height of the operand being read: 2 for `a.b.c`.
    operand: usize,
    tallest_operand: usize,
    operators: usize,
    tallest_term: usize,
    conditionals: usize,
}

impl Level {
    fn height(&self) -> usize {
        self.conditionals + self.tallest_term.max(self.operators + self.tallest_operand.max(self.operand))
    }

    fn operator(&mut self) {
        self.tallest_operand = self.tallest_operand.max(std::mem::take(&mut self.operand));
        self.operators += 1;
    }

    fn end_term(&mut self) {
        let conditionals = self.conditionals;
        *self = Self { tallest_term: self.height() - conditionals, conditionals, ..Self::default() };
    }
}

/// Refuses a text whose tree would be too tall.
fn measure(mut rest: &[u8]) -> Result<(), &'static str> {
    let (mut level, mut outer) = (Level::default(), Vec::new());
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest).min(rest.len()));
        rest = after;
        match token {
            b"`" => return Err("unsupported syntax: '`'"),
            b"(" | b"[" | b"{" => outer.push(std::mem::take(&mut level)),
            b")" | b"]" | b"}" => {
                let inner = level.height();
                level = outer.pop().unwrap_or_default();
                // The dot of a method is the same link as its brackets.
                level.operand = (level.operand + usize::from(token != b")")).max(inner + 1);
            }
            b"." | b".?" => level.operand += 1,
            b"?" => {
                level.end_term();
                level.conditionals += 1;
            }
            b"&" | b"|" | b":" => level.end_term(),
            b"," => level = Level { tallest_term: level.height(), ..Level::default() },
            b"+" | b"-" | b"*" | b"/" | b"%" | b"<" | b">" | b"!" | b"==" | b"in" => level.operator(),
            [b'0'..=b'9', .., b'i', b'n'] => level.operator(),
            _ => {}
        }
        if outer.len() + level.height() > MAX_HEIGHT {
            return Err(TOO_DEEP);
        }
    }
    Ok(())
}

fn token_length(text: &[u8]) -> usize {
    let word = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    let is_raw = word <= 2 && text[..word].iter().any(|letter| matches!(letter, b'r' | b'R'));
    match (word, &text[word..]) {
        (0, [b'"' | b'\'', ..]) => string_length(text, false),
        (_, string @ [b'"' | b'\'', ..]) if is_raw => word + string_length(string, true),
        (0, [b'/', b'/', ..]) => text.iter().take_while(|byte| **byte != b'\n').count(),
        (0, [b'=', b'=', ..] | [b'.', b'?', ..]) => 2,
        _ => word.max(1),
    }
}

fn string_length(text: &[u8], is_raw: bool) -> usize {
    let quote = &text[..if text.starts_with(&[text[0]; 3]) { 3 } else { 1 }];
    let mut length = quote.len();
    while length < text.len() && !text[length..].starts_with(quote) {
        length += if text[length] == b'\\' && !is_raw { 2 } else { 1 };
    }
    length + quote.len()
}
