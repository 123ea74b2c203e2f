//! Rewrites the few forms that kubectl reads and YAML 1.2 forbids. Each line keeps its number.
//!
//! | Written | Read as |
//! |---|---|
//! | `[cat, -]` | `[cat, '-']` |
//! | `"a"# note`, `---# note` | `"a" # note`, `--- # note` |
//! | `*name: a` | `*name : a` |
//!
//! Only the parser can tell these from the same characters in a string, so each is repaired where the parser stops.

use serde_saphyr::granit_parser::{ErrorKind, Parser};

/// Each repair has its document parsed again. Past this much parsing in all, the parser's complaint stands.
const MAX_PARSED_BYTES: usize = 64 << 20;

pub(crate) fn repair(text: &str) -> String {
    let mut documents = vec![String::new()];
    for line in text.split_inclusive('\n') {
        if line.starts_with("---") {
            documents.push(String::new());
        }
        let (marker, rest) = line.strip_prefix("---#").map_or(("", line), |comment| ("--- #", comment));
        documents.last_mut().into_iter().for_each(|document| document.extend([marker, rest]));
    }
    let mut parsed_bytes = 0;
    for document in &mut documents {
        while parsed_bytes < MAX_PARSED_BYTES && repair_first(document).is_some() {
            parsed_bytes += document.len();
        }
    }
    documents.concat()
}

/// `None` if the document has no fault, or its first is none of these.
fn repair_first(document: &mut String) -> Option<()> {
    let error = Parser::new_from_str(document).find_map(Result::err)?;
    let (at, found) = document.char_indices().nth(error.marker().index())?;
    match (error.kind(), found) {
        (ErrorKind::PlainScalarStartsWithDashFlowIndicator, '-') => document.replace_range(at..=at, "'-'"),
        (ErrorKind::CommentNotSeparated, '#') => document.insert(at, ' '),
        (ErrorKind::UnknownAnchor | ErrorKind::SimpleKeyExpected, '*') => {
            let alias = document[at..].split_whitespace().next()?.strip_suffix(':')?;
            document.insert(at + alias.len(), ' ');
        }
        _ => return None,
    }
    Some(())
}
