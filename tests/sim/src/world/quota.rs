//! A race of transactions for a guarded sum, on a store of its own, so that hundreds can meet in one batch.
//!
//! Two copies of one controller place orders. An order is a ConfigMap that uses some of the quota, and a Secret that is
//! its receipt. Each copy plans all of its keys from one snapshot, so it sees room for every order, and only the writer
//! can refuse those that do not fit. Meanwhile a client cancels orders, and the power fails.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, NAMESPACES, Registry, Write, decode_stored};
use kicksled_controllers::{Controller, Plan, Runner, Watches};
use kicksled_model::Object;
use kicksled_store::{Commit, Guard, Indexed, Key, Origin, Retention, Snapshot, Transaction, Writer};
use serde_json::json;

use super::disk::MemoryDisk;
use crate::checkers::Checked;
use crate::checkers::transactions::{self, ORDERS, QUOTA, RECEIPTS, SUM, size};
use crate::{Guarantee, System};

const ROUNDS: usize = 8;

struct Orders(Vec<Key>);

impl Controller for Orders {
    fn name(&self) -> &'static str {
        "orders"
    }

    fn watches(&self) -> Watches {
        // A cancelled order may make room for any other.
        let keys = self.0.clone();
        Watches::default().starting_with(keys.clone()).map(ORDERS, move |_, _| keys.clone())
    }

    fn plan(&self, cluster: &Snapshot<Object>, key: &Key, _: Timestamp) -> Plan {
        if cluster.get(key).is_some() || cluster.sum(SUM) + i128::from(size(key)) > QUOTA.into() {
            return Plan::nothing();
        }
        let create = |key: Key| Write::new(key.clone(), Action::Create(json!({"metadata": {"name": key.name()}})));
        let order = create(key.clone()).guarded(Guard::AtMost(SUM.into(), QUOTA));
        Plan::nothing().and_together([order, create(key.in_collection(RECEIPTS))])
    }
}

fn with_amount(key: &Key, value: Indexed<Object>) -> Indexed<Object> {
    Indexed { amounts: Vec::from_iter((key.collection() == ORDERS).then(|| (SUM.into(), size(key)))), ..value }
}

fn decode(key: &Key, bytes: Bytes) -> Result<Indexed<Object>, String> {
    decode_stored(key, bytes).map(|value| with_amount(key, value))
}

pub(super) fn race(system: &System, registry: &Registry, now: Timestamp, random: &mut Rng) -> Checked {
    let count = if random.u8(..4) == 0 { 256 } else { 16 };
    let keys = Vec::from_iter((0..count).map(|number| Key::new(ORDERS, "default", &number.to_string())));
    let (controller, disk) = (Arc::new(Orders(keys.clone())), MemoryDisk::default());
    let start = || {
        let writer =
            Writer::load(Box::new(disk.clone()), (system.recover)(disk.power_on()), decode, Retention::default());
        let writer = writer.map_err(|error| Guarantee::Durable.broken(format!("the disk {error}")))?;
        Ok((writer, [(); 2].map(|()| Runner::new(controller.clone()))))
    };
    let client = |key, value| Commit { key, value, guards: Vec::new(), origin: Origin::new("client"), rebase: None };
    let commit = |writer: &mut Writer<Object>, mut batch: Vec<Transaction<Object>>| {
        for write in batch.iter_mut().flat_map(|transaction| &mut transaction.writes) {
            write.value = write.value.take().map(|value| with_amount(&write.key, value));
        }
        writer.commit(batch.into_iter().flat_map(system.transaction).collect(), UNIX_EPOCH)
    };

    let (mut writer, mut runners) = start()?;
    let namespace = Key::new(NAMESPACES, "", "default");
    let value = decode(&namespace, r#"{"metadata":{"name":"default","uid":"1"}}"#.into()).expect("it is an object");
    commit(&mut writer, vec![client(namespace, Some(value)).into()]);
    for round in 0..ROUNDS {
        let snapshot = writer.snapshot().clone();
        if round > 0 && random.u8(..4) == 0 {
            disk.cut_power_during_next_write(random.bool());
        }
        for runner in &mut runners {
            runner.observe(&snapshot, now);
            let (attempts, batch): (Vec<_>, Vec<_>) =
                std::iter::from_fn(|| runner.plan(registry, &snapshot, now, random)).unzip();
            runner.finish(attempts, &commit(&mut writer, batch.concat()), now);
            transactions::check(writer.snapshot())?;
        }
        assert!(writer.snapshot().revision().0 > 1, "no order has been placed, so the race checks nothing");
        let cancel = |key: &Key| Transaction {
            writes: vec![client(key.clone(), None), client(key.in_collection(RECEIPTS), None)],
        };
        commit(&mut writer, keys.iter().filter(|_| random.u8(..3) == 0).map(cancel).collect());
        if writer.failure().is_some() {
            (writer, runners) = start()?;
        }
        transactions::check(writer.snapshot())?;
    }
    Ok(())
}
