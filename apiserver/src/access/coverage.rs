//! Whether the rules that somebody holds allow all that another rule does.
//!
//! A rule stands for the product of its lists, which a small role can make vast. So the lists are taken one at a time,
//! keeping only the different *sets of held rules* that allow the items chosen so far. With `get list` wanted on
//! `pods secrets`, and the held rules A (`get list` on `pods`) and B (`get` on `*`):
//!
//! ```text
//! verbs       get {A B}                       list {A}
//! resources   get pods {A B}   get secrets {B}   list pods {A}   list secrets {}   <- nobody allows this
//! ```

use std::collections::BTreeMap;

use super::{Attributes, Rule};

/// About how many texts one write may have compared. Real roles take a few million.
const MAX_STEPS: usize = 100_000_000;

pub(crate) struct TooComplex;

pub(super) struct Coverage {
    held: Vec<Rule>,
    /// How many texts those have.
    size: usize,
    steps: usize,
}

/// One list of a rule: its items, whether a rule allows one, and where that goes in a request.
type List<'a> = (&'a [String], fn(&Rule, &str) -> bool, fn(&mut Attributes, String));

impl Coverage {
    pub(super) fn of(held: Vec<Rule>) -> Self {
        let lists =
            held.iter().flat_map(|it| [&it.verbs, &it.api_groups, &it.resources, &it.resource_names, &it.paths]);
        Self { size: lists.map(Vec::len).sum(), held, steps: 0 }
    }

    /// Something that the rule allows and no held one does.
    pub(super) fn gap(&mut self, wanted: &Rule) -> Result<Option<Attributes>, TooComplex> {
        let every_name = [String::new()];
        let verbs: List<'_> = (&wanted.verbs, Rule::has_verb, |it, verb| it.verb = verb);
        let lists = if !wanted.paths.is_empty() {
            vec![verbs, (&wanted.paths, Rule::has_path, |it, path| it.path = Some(path))]
        } else {
            let names: List<'_> = match wanted.resource_names.is_empty() {
                true => (&every_name, |rule, _| rule.resource_names.is_empty(), |_, _| {}),
                false => (&wanted.resource_names, Rule::has_name, |it, name| it.name = name),
            };
            let groups: List<'_> = (&wanted.api_groups, Rule::has_group, |it, group| it.group = group);
            vec![verbs, groups, (&wanted.resources, Rule::has_resource, |it, resource| it.resource = resource), names]
        };

        // Each set, with one way of coming to it.
        let mut ways = BTreeMap::from([(vec![true; self.held.len()], Attributes::default())]);
        for (items, allows, choose) in lists {
            self.spend(items.len().saturating_mul(self.size))?;
            let allowing = |item: &String| Vec::from_iter(self.held.iter().map(|rule| allows(rule, item)));
            let sets = BTreeMap::from_iter(items.iter().rev().map(|item| (allowing(item), item)));
            self.spend(ways.len().saturating_mul(sets.len()).saturating_mul(self.held.len() + 100))?;
            let mut further = BTreeMap::new();
            for ((so_far, way), (set, item)) in ways.iter().flat_map(|way| sets.iter().map(move |set| (way, set))) {
                further.entry(Vec::from_iter(so_far.iter().zip(set).map(|(a, b)| *a && *b))).or_insert_with(|| {
                    let mut way = way.clone();
                    choose(&mut way, (*item).clone());
                    way
                });
            }
            ways = further;
        }
        Ok(ways.remove(&vec![false; self.held.len()]))
    }

    fn spend(&mut self, steps: usize) -> Result<(), TooComplex> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MAX_STEPS { Err(TooComplex) } else { Ok(()) }
    }
}
