//! Regular expressions as Go reads them: `^[a-z]([-a-z0-9]*[a-z0-9])?$`.
//!
//! The patterns in a CustomResourceDefinition were written for Go's engine. Rust's is of the same family, and neither
//! backtracks, but they disagree in small things: in Go `\d` is ASCII, `a{` is two characters, and `[a&&b]` is a class
//! of three. So a pattern is first translated, and Rust's engine never sees the original.
//!
//! A definition may hold thousands of patterns, of which few ever meet a value. Each is checked at once, but its
//! automaton is built on first use.

mod translate;

use std::sync::{Arc, OnceLock};

use regex_automata::Input;
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::util::iter::Searcher;
use regex_automata::util::syntax;

use self::translate::translate;

const MAX_LENGTH: usize = 32 * 1024;

/// A regular expression. It matches anywhere in a text unless it says `^` or `$`.
#[derive(Clone, Debug)]
pub struct Pattern(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: String,
    translated: String,
    size: usize,
    automaton: OnceLock<Option<Box<PikeVM>>>,
}

impl Pattern {
    /// Reads a pattern, or says what is wrong with it.
    pub fn new(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LENGTH {
            return Err(format!("the pattern is longer than {MAX_LENGTH} bytes"));
        }
        let (translated, size) = translate(source)?;
        // The error quotes the translation, which the user has never seen, so only its last line, the reason, is kept.
        syntax::parse(&translated).map_err(|error| {
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })?;
        Ok(Self(Arc::new(Compiled { source: source.into(), translated, size, automaton: OnceLock::new() })))
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.0.source
    }

    /// Roughly how many states its automaton has.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Whether some part of `text` matches.
    pub fn is_match(&self, text: &str) -> bool {
        self.automaton().is_some_and(|automaton| automaton.is_match(&mut automaton.create_cache(), text))
    }

    /// The parts of `text` that match, from the left and without overlap. Each is searched for when it is asked for.
    pub fn find_all<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        let mut engine = self.automaton().map(|automaton| (automaton, automaton.create_cache()));
        let mut searcher = Searcher::new(Input::new(text));
        std::iter::from_fn(move || {
            let (automaton, cache) = engine.as_mut()?;
            text.get(searcher.advance(|input| Ok(automaton.find(cache, input.clone())))?.range())
        })
    }

    /// Building fails only on syntax or on size, and [`Pattern::new`] has checked both.
    fn automaton(&self) -> Option<&PikeVM> {
        self.0.automaton.get_or_init(|| PikeVM::new(&self.0.translated).ok().map(Box::new)).as_deref()
    }
}
