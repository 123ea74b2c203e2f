//! The API under load, with ConfigMaps of 1 KB. Both clusters stay up throughout, and are loaded by turns.

use std::time::Duration;

use anyhow::Result;

use crate::Flags;
use crate::client::Connection;
use crate::contender::Running;
use crate::load::{CONNECTIONS, Until, paired};
use crate::manifests::{create_config_map, new_namespace};
use crate::process::cpu_seconds;
use crate::report::{Table, Target, Work};
use crate::watchers::FanOut;

const TURN: Until = Until::Elapsed(Duration::from_millis(1500));

/// Lets one side finish what its turn has left it to do, such as collecting garbage.
const PAUSE: Duration = Duration::from_millis(300);

const LISTED: usize = 3000;
const LISTERS: usize = 4;
const READ: &str = "/api/v1/namespaces/read/configmaps";

#[derive(Clone, Copy)]
enum Load {
    Get,
    List,
    Watch(FanOut),
    Create,
}

pub(super) async fn measure(flags: &Flags, table: &mut Table) -> Result<()> {
    let (ours, theirs) = (Running::kicksled(flags)?, Running::upstream(flags)?);
    for Running { api, .. } in [&ours, &theirs] {
        new_namespace(api, "read").await?;
        api.each(LISTED, async |to, number| create_config_map(to, READ, number).await).await?;
    }
    let watch = |writers, writes| Load::Watch(FanOut { watchers: 200, writers, writes });
    let work = |name, target, floor| Work::rate(name, Target::SpeedUp(target)).with_floor(Target::SpeedUp(floor));
    let loads = [
        (work("gets per second, 32 connections", 15.0, 9.0), Load::Get),
        (work("lists of 3,000 per second, 4 connections", 15.0, 9.0), Load::List),
        (work("watch events per second of server CPU, 200 watchers, 32 writers", 8.0, 4.5), watch(CONNECTIONS, 500)),
        (work("the same, 1 writer", 8.0, 4.5), watch(1, 200)),
        (work("creates per second, 32 connections", 15.0, 4.0), Load::Create),
    ];
    for (index, (work, load)) in loads.into_iter().enumerate() {
        for round in 0..flags.rounds {
            let namespace = format!("load-{index}-{round}");
            let rates = paired(round, rate(&ours, load, &namespace), rate(&theirs, load, &namespace)).await?;
            table.pair(work.clone(), rates);
        }
    }
    // Of these loads, none has so many answers, nor so little for the server to do.
    let (own, began) = ([std::process::id()], std::time::Instant::now());
    let before = cpu_seconds(&own)?;
    rate(&ours, Load::Get, "").await?;
    let share = (cpu_seconds(&own)? - before) / (began.elapsed() - PAUSE).as_secs_f64();
    table.alone(Work::cost("the generator's use of its core during gets (%)", Target::AtMost(90.0)), share * 100.0);
    Ok(())
}

async fn rate(cluster @ Running { api, .. }: &Running, load: Load, namespace: &str) -> Result<f64> {
    tokio::time::sleep(PAUSE).await;
    let get = async |to: &mut Connection, number: usize| {
        let name = format!("c{}", number % LISTED);
        to.get(&format!("{READ}/{name}")).await?.must_hold(&format!(r#""name":"{name}""#))
    };
    let done = match load {
        Load::Get => api.load(CONNECTIONS, TURN, get).await,
        // Kubernetes puts a ConfigMap of its own in every namespace.
        Load::List => api.load(LISTERS, TURN, async |to, _| to.must_list(READ, LISTED + 1).await).await,
        Load::Watch(sizes) => return sizes.events_per_cpu_second(cluster, namespace).await,
        Load::Create => {
            let path = new_namespace(api, namespace).await? + "/configmaps";
            api.load(CONNECTIONS, TURN, async |to, number| create_config_map(to, &path, number).await).await
        }
    };
    Ok(done?.per_second())
}
