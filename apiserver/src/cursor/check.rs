//! The methods that validation rules are written with.
//!
//! Some record an error outright. A *check* records one only if its condition fails, and returns the cursor so that
//! checks chain. Every check but [`required`](Cursor::required), [`present`](Cursor::present) and their variants lets
//! an absent field pass, so a field is optional unless its rule says otherwise.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use kicksled_model::field_error::abridged;
use serde_json::Value;

use super::report::Report;
use super::{Cursor, FieldError, Reason};

/// A form that a string must take, such as those of `kicksled_model::names`.
pub(crate) type Form = fn(&str) -> Result<(), &'static str>;

/// One of several fields that exclude each other, with its rules.
pub(crate) type Member = (&'static str, fn(Cursor<'_>));

/// Recording an error.
impl Cursor<'_> {
    pub(crate) fn missing(self, why: impl Display) {
        self.record(Reason::Required, None, why);
    }

    pub(crate) fn invalid(self, why: impl Display) {
        self.record(Reason::Invalid, Some(self.value()), why);
    }

    /// Like [`invalid`](Self::invalid), and repeats even a struct or a map. Programs that match a whole message expect
    /// a value in it. Not for what may hold a secret.
    pub(crate) fn invalid_whole(self, why: impl Display) {
        match self.value() {
            Value::String(_) => self.invalid(why),
            value => self.record(Reason::Invalid, None, format_args!("{}: {why}", abridged(&value.to_string()))),
        }
    }

    /// Reports a part of this field, such as one key of a map, and does not repeat the field's value.
    pub(crate) fn invalid_part(self, part: &str, why: impl Display) {
        self.record(Reason::Invalid, Some(&part.into()), why);
    }

    pub(crate) fn forbidden(self, why: impl Display) {
        self.record(Reason::Forbidden, None, why);
    }

    pub(crate) fn duplicate(self, why: impl Display) {
        self.record(Reason::Duplicate, Some(self.value()), why);
    }

    pub(crate) fn unsupported(self, why: impl Display) {
        self.record(Reason::NotSupported, Some(self.value()), why);
    }

    pub(crate) fn too_long(self, max_bytes: usize) {
        self.record(Reason::TooLong, None, format_args!("may not be more than {max_bytes} bytes"));
    }

    fn record(self, reason: Reason, shown: Option<&Value>, why: impl Display) {
        self.add_error(|path| FieldError::worded(path, reason, shown, &why as &dyn Display));
    }

    /// Records an error that was found elsewhere, and whose field is relative to this one.
    pub(crate) fn include(self, error: FieldError) {
        self.add_error(|path| error.within(&path));
    }

    /// Applies rules to a field that upstream's errors know by another path.
    pub(crate) fn under(self, path: &str, rules: impl FnOnce(Self)) {
        self.renamed(|_| path.to_owned(), rules);
    }
}

/// Checks.
impl<'a> Cursor<'a> {
    /// The field must not be empty. If it is, the rest of the chain says no more about it.
    pub(crate) fn required(self) -> Self {
        self.required_if(true)
    }

    pub(crate) fn required_if(self, condition: bool) -> Self {
        if condition && self.is_empty() {
            self.missing("");
        }
        self.unless_empty()
    }

    /// The field must be there, though it may have its zero value.
    pub(crate) fn present(self, why: impl Display) -> Self {
        self.present_if(true, why)
    }

    pub(crate) fn present_if(self, condition: bool, why: impl Display) -> Self {
        if condition && !self.is_set() {
            self.missing(why);
        }
        self
    }

    /// Like [`required`](Self::required), for the fields whose absence upstream reports as an invalid value.
    pub(crate) fn expected(self) -> Self {
        if self.is_empty() {
            self.invalid("must be given");
        }
        self.unless_empty()
    }

    /// Lets a zero value pass the rest of the chain, as an absent field does.
    pub(crate) fn unless_empty(self) -> Self {
        if self.is_empty() { Self { report: None, ..self } } else { self }
    }

    /// The field is invalid unless this holds.
    pub(crate) fn must(self, holds: bool, why: impl Display) -> Self {
        self.unless(holds, |field| field.invalid(why))
    }

    /// The field may be there only if this holds.
    pub(crate) fn only_if(self, holds: bool, why: impl Display) -> Self {
        self.unless(holds, |field| field.forbidden(why))
    }

    pub(crate) fn is(self, form: impl FnOnce(&str) -> Result<(), &'static str>) -> Self {
        if let Some(Err(why)) = self.value().as_str().map(form) {
            self.invalid(why);
        }
        self
    }

    /// A part of this field, such as one key of a map, must take this form.
    pub(crate) fn part_is(self, part: &str, form: Form) {
        if let Err(why) = form(part) {
            self.invalid_part(part, why);
        }
    }

    pub(crate) fn one_of(self, supported: &[&str]) -> Self {
        self.unless(supported.contains(&self.str()), |field| {
            field.unsupported(format_args!("supported values: \"{}\"", supported.join("\", \"")));
        })
    }

    /// Like [`one_of`](Self::one_of), for the fields where upstream reports an unknown value as an invalid value.
    pub(crate) fn among(self, valid: &[&str]) -> Self {
        self.unless(valid.contains(&self.str()), |field| {
            field.invalid(format_args!("must be one of \"{}\"", valid.join("\", \"")));
        })
    }

    pub(crate) fn in_range(self, range: RangeInclusive<i64>) -> Self {
        let (least, most) = (range.start(), range.end());
        self.must(range.contains(&self.int()), format_args!("must be between {least} and {most}, inclusive"))
    }

    pub(crate) fn at_least(self, least: i64) -> Self {
        self.must(self.int() >= least, format_args!("must be greater than or equal to {least}"))
    }

    pub(crate) fn max_bytes(self, most: usize) -> Self {
        self.unless(self.str().len() <= most, |field| field.too_long(most))
    }

    pub(crate) fn max_items(self, most: usize) -> Self {
        self.unless(self.len() <= most, |list| {
            list.record(Reason::TooMany, Some(&list.len().into()), format_args!("must have at most {most} items"));
        })
    }

    /// The string must differ from all that were checked against `seen` before it.
    pub(crate) fn distinct(self, seen: &mut HashSet<&'a str>) -> Self {
        let is_new = self.report.is_none() || !self.is_set() || seen.insert(self.str());
        self.unique(is_new, "")
    }

    /// The field is a duplicate unless it is the first with its key.
    pub(crate) fn unique(self, is_first: bool, why: impl Display) -> Self {
        self.unless(is_first, |field| field.duplicate(why))
    }

    /// The field names something else, which must exist.
    pub(crate) fn resolves(self, exists: bool, why: impl Display) -> Self {
        self.unless(exists, |field| field.record(Reason::NotFound, Some(field.value()), why))
    }

    /// The field must be as it was, which also rules out adding or removing it.
    pub(crate) fn immutable(self, old: Cursor<'_>) -> Self {
        if !self.equals(old) {
            self.invalid_whole("field is immutable");
        }
        self
    }

    /// Like [`immutable`](Self::immutable), for the fields where upstream reports a change as forbidden.
    pub(crate) fn unchanged(self, old: Cursor<'_>, why: impl Display) {
        if !self.equals(old) {
            self.forbidden(why);
        }
    }

    /// Applies rules to the field, if it is there.
    pub(crate) fn with(self, rules: impl FnOnce(Self)) -> Self {
        self.unless(false, rules)
    }

    /// Applies rules to each item of a list.
    #[track_caller]
    pub(crate) fn each(self, rules: impl FnMut(Self)) -> Self {
        self.items().for_each(rules);
        self
    }

    /// Each string of a list must take this form.
    #[track_caller]
    pub(crate) fn each_is(self, form: Form) -> Self {
        self.each(|item| _ = item.is(form))
    }

    /// Exactly one of these fields must be there, and its rules apply. If there are several, the others are errors.
    pub(crate) fn exactly_one(self, what: &str, members: impl IntoIterator<Item = Member>) -> Self {
        let mut present = members.into_iter().filter(|(name, _)| self.at(name).is_set());
        match present.next() {
            Some((first, rules)) => {
                rules(self.at(first));
                present
                    .for_each(|(name, _)| self.at(name).forbidden(format_args!("may not specify more than 1 {what}")));
            }
            None => self.missing(format_args!("must specify a {what}")),
        }
        self
    }

    /// Applies rules, and says whether they found nothing.
    pub(crate) fn passes(self, rules: impl FnOnce(Self)) -> bool {
        let before = self.report.map(Report::found);
        rules(self);
        self.report.map(Report::found) == before
    }

    fn unless(self, holds: bool, verdict: impl FnOnce(Self)) -> Self {
        if !holds && self.is_set() {
            verdict(self);
        }
        self
    }
}
