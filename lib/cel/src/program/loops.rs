//! Runs a loop: binds its variables to each entry of the range in turn, and gathers what the body gives.
//!
//! `all` and `exists` are `&&` and `||` over the iterations. They stop at the first one that decides, and report an
//! earlier one's error only if none does.

use super::{Fold, Loop, Run};
use crate::meter::{Error, Meter, Result};
use crate::value::{Entries, Val};

/// What a loop has gathered so far.
#[derive(Default)]
struct Accumulator<'a> {
    matches: usize,
    overlooked: Option<Error>,
    items: Vec<Val<'a>>,
    entries: Entries<'a>,
}

impl<'a> Run<'a> {
    pub(super) fn fold(&mut self, each: &'a Loop, range: &Val<'a>) -> Result<Val<'a>> {
        let mut gathered = Accumulator::default();
        let outer = self.variables.len();
        for entry in entries(range, each.fold)? {
            let (key, value) = entry?;
            self.meter.skim(if let Val::Bytes(bytes) = &value { bytes.len() } else { 0 })?;
            if each.binds_two || matches!(range, Val::Map(_)) {
                self.variables.push(Ok(key.clone()));
            }
            if each.binds_two || !matches!(range, Val::Map(_)) {
                self.variables.push(Ok(value));
            }
            let is_decided = self.turn(each, key, &mut gathered);
            self.variables.truncate(outer);
            if is_decided? {
                return Ok((each.fold == Fold::Exists).into());
            }
        }
        gathered.finish(each.fold)
    }

    /// Runs the body once. True if that decides the whole loop.
    fn turn(&mut self, each: &'a Loop, key: Val<'a>, gathered: &mut Accumulator<'a>) -> Result<bool> {
        if let Some(filter) = &each.filter
            && !self.truth(filter)?
        {
            return Ok(false);
        }
        self.meter.charge(each.fold.turn_cost())?;
        if matches!(each.fold, Fold::All | Fold::Exists) {
            return self.decides(&each.body, each.fold == Fold::Exists, &mut gathered.overlooked);
        }
        let value = self.value(&each.body)?;
        gathered.add(each.fold, key, value, &self.meter).map(|()| false)
    }
}

impl<'a> Accumulator<'a> {
    fn add(&mut self, fold: Fold, key: Val<'a>, value: Val<'a>, meter: &Meter) -> Result<()> {
        match (fold, value) {
            (Fold::ExistsOne, value) => self.matches += usize::from(value.truth()?),
            (Fold::Map, value) => self.insert(key, value, meter)?,
            (Fold::Entries, Val::Map(map)) => {
                map.iter().try_for_each(|entry| entry.and_then(|(key, value)| self.insert(key, value, meter)))?;
            }
            (Fold::Entries, _) => return Err(Error::NoOverload),
            (_, value) => self.items.push(value),
        }
        Ok(())
    }

    fn insert(&mut self, key: Val<'a>, value: Val<'a>, meter: &Meter) -> Result<()> {
        meter.charge_work(2 * size_of::<Val>())?;
        match self.entries.insert(key.fingerprint(meter)?, (key, value)) {
            Some(_) => Err("insert failed: the key already exists".into()),
            None => Ok(()),
        }
    }

    fn finish(mut self, fold: Fold) -> Result<Val<'a>> {
        Ok(match fold {
            Fold::All | Fold::Exists => return self.overlooked.map_or(Ok((fold == Fold::All).into()), Err),
            Fold::ExistsOne => (self.matches == 1).into(),
            Fold::List => self.items.into(),
            Fold::Map | Fold::Entries => self.entries.into(),
            Fold::Optional => Val::optional(self.items.pop()),
            Fold::FlatOptional => self.items.pop().unwrap_or(Val::Optional(None)),
        })
    }
}

type Iterations<'a, 'r> = Box<dyn Iterator<Item = Result<(Val<'a>, Val<'a>)>> + 'r>;

fn entries<'a, 'r>(range: &'r Val<'a>, fold: Fold) -> Result<Iterations<'a, 'r>> {
    Ok(match (range, matches!(fold, Fold::Optional | Fold::FlatOptional)) {
        (Val::List(list), false) => Box::new(list.iter().zip(0..).map(|(item, index)| Ok((Val::Int(index), item?)))),
        (Val::Map(map), false) => map.iter(),
        (Val::Optional(content), true) => Box::new(content.iter().map(|content| Ok((Val::Null, (**content).clone())))),
        _ => return Err(Error::NoOverload),
    })
}
