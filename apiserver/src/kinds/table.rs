//! The columns that `kubectl get` prints. The server chooses them and fills them in, and kubectl only aligns them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::selector_text;
use crate::cursor::Cursor;

type Cell = fn(object: Cursor<'_>, now: Timestamp) -> Value;

pub(crate) struct Column {
    pub(crate) name: &'static str,
    /// An OpenAPI type. Upstream says `string` even for some columns that hold counts.
    pub(crate) kind: &'static str,
    pub(crate) format: &'static str,
    /// Columns above 0 are shown only with `-o wide`.
    pub(crate) priority: i32,
    pub(super) cell: Cell,
}

impl Column {
    pub(super) const NAME: Self =
        Self { format: "name", ..Self::new("Name", |object, _| object.at("metadata").at("name").str().into()) };
    pub(super) const AGE: Self =
        Self::new("Age", |object, now| age(object.at("metadata").at("creationTimestamp").time(), now).into());
    pub(super) const CREATED_AT: Self = Self {
        kind: "date",
        ..Self::new("Created At", |object, _| object.at("metadata").at("creationTimestamp").into())
    };

    pub(super) const fn new(name: &'static str, cell: Cell) -> Self {
        Self { name, kind: "string", format: "", priority: 0, cell }
    }

    pub(super) const fn integer(self) -> Self {
        Self { kind: "integer", ..self }
    }

    pub(super) const fn boolean(self) -> Self {
        Self { kind: "boolean", ..self }
    }

    pub(super) const fn wide(self) -> Self {
        Self { priority: 1, ..self }
    }
}

/// The text, or a placeholder such as `<none>` if there is none.
pub(super) fn or(text: impl AsRef<str>, placeholder: &str) -> Value {
    if text.as_ref().is_empty() { placeholder.into() } else { text.as_ref().into() }
}

pub(super) fn joined(items: impl Iterator<Item = impl Into<String>>) -> String {
    items.map(Into::into).collect::<Vec<_>>().join(",")
}

/// The first three items, and a count of the rest.
pub(super) fn abridged(mut items: impl Iterator<Item = impl Into<String>>, total: usize) -> String {
    const SHOWN: usize = 3;
    let first = joined(items.by_ref().take(SHOWN));
    if total > SHOWN { format!("{first} + {} more...", total - SHOWN) } else { first }
}

/// A label selector, or a bare map of labels, as `a=1,b=2`.
pub(super) fn selector(selector: Cursor) -> Value {
    or(selector_text(selector.value()), "<none>")
}

/// One field of each container, for anything that has a Pod's `template`.
pub(super) fn of_containers(holder: Cursor, field: &'static str) -> Value {
    let containers = holder.at("template").at("spec").at("containers").items();
    joined(containers.map(|container| container.at(field).str())).into()
}

/// Where a Service or an Ingress is reached from outside: addresses or else host names, in order and each once.
pub(super) fn load_balancer_addresses(object: Cursor<'_>) -> impl Iterator<Item = &str> {
    let entrances = object.at("status").at("loadBalancer").at("ingress").items();
    let found = entrances.filter_map(|entrance| entrance.at("ip").if_set().or(entrance.at("hostname").if_set()));
    BTreeSet::from_iter(found.map(Cursor::str)).into_iter()
}

/// How long ago, to two or three figures: `119s`, `2m5s`, `179m`, `7h59m`, `2d3h`.
pub(crate) fn age(then: Option<Timestamp>, now: Timestamp) -> String {
    type Unit = (i64, &'static str);
    const SECOND: Unit = (1, "s");
    const MINUTE: Unit = (60, "m");
    const HOUR: Unit = (60 * MINUTE.0, "h");
    const DAY: Unit = (24 * HOUR.0, "d");
    const YEAR: Unit = (365 * DAY.0, "y");
    /// A unit, how many of it are written so, and the unit of the remainder if that is worth showing.
    const SCALES: [(Unit, i64, Option<Unit>); 8] = [
        (SECOND, 120, None),
        (MINUTE, 10, Some(SECOND)),
        (MINUTE, 180, None),
        (HOUR, 8, Some(MINUTE)),
        (HOUR, 48, None),
        (DAY, 8, Some(HOUR)),
        (DAY, 730, None),
        (YEAR, 8, Some(DAY)),
    ];

    let Some(then) = then else { return "<unknown>".to_owned() };
    let seconds = match now.duration_since(then).as_secs() {
        ..-1 => return "<invalid>".to_owned(),
        // Clocks may differ by a second.
        seconds => seconds.max(0),
    };
    let scale = SCALES.into_iter().find(|((size, _), limit, _)| seconds / size < *limit);
    let ((size, suffix), finer) = scale.map_or((YEAR, None), |(unit, _, finer)| (unit, finer));
    let whole = format!("{}{suffix}", seconds / size);
    match finer.map(|(finer, suffix)| (seconds % size / finer, suffix)) {
        Some((rest @ 1.., suffix)) => format!("{whole}{rest}{suffix}"),
        _ => whole,
    }
}
