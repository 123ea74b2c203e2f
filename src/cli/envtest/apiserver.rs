//! Acts as `kube-apiserver`: a cluster that looks as envtest's does, with the certificates that envtest has made.

use std::fs;
use std::path::PathBuf;

use kicksled_apiserver::GivenTls;
use kicksled_apiserver::admission::AdmissionFlags;

use super::{Arguments, Journal, STARTED, etcd};
use crate::cli::signals::Signals;
use crate::cluster::{InternalOptions, Options, Switches};
use crate::error::{Context, Error};

const CONTROLLERS: &str = "KICKSLED_CONTROLLERS";

/// Flags that change nothing that a test could see here, each by how its name begins.
const IGNORED_FLAGS: [&str; 18] = [
    "contention-profiling",
    "default-watch-cache-size",
    "delete-collection-workers",
    "enable-aggregator-routing",
    "enable-priority-and-fairness",
    "etcd-count-",
    "etcd-db-metric-",
    "etcd-healthcheck-",
    "etcd-readycheck-",
    "external-hostname",
    "http2-",
    "insecure-",
    "kubelet-",
    "log",
    "profiling",
    "service-account-key-file",
    "shutdown-",
    "watch-cache",
];

pub(super) async fn serve(arguments: Arguments, journal: &Journal) -> Result<(), Error> {
    let mut signals = Signals::catch()?;
    let unsupported = |flag: &str| journal.warn(&format!("kicksled does not support {flag}, and ignores it"));
    let _cluster = describe(arguments, &unsupported)?.start(Vec::new()).await?;
    journal.note(STARTED);
    signals.next().await;
    Ok(())
}

/// Upstream's API server keeps the Service `kubernetes` itself, so that one runs unless it is named otherwise.
pub(super) fn controllers() -> Result<String, Error> {
    let given = std::env::var_os(CONTROLLERS).unwrap_or_default();
    let list = match given.to_string_lossy().trim() {
        "" | "none" => "kubernetes-service".to_owned(),
        given => format!("{given},kubernetes-service"),
    };
    list.parse::<Switches>().context(CONTROLLERS).map(|_| list)
}

fn describe(mut arguments: Arguments, unsupported: &dyn Fn(&str)) -> Result<Options, Error> {
    let data_dir = arguments.take_address("etcd-servers").ok().map(etcd::data_dir_of).transpose()?.flatten();
    if data_dir.is_none() {
        unsupported("a real etcd at --etcd-servers");
    }
    let port = arguments.take("secure-port").unwrap_or_else(|| "6443".to_owned());
    let mut only = |flag: &str, supported: &[&str]| {
        let others = arguments.take_list(flag).into_iter().filter(|value| !supported.contains(&&**value));
        others.for_each(|value| unsupported(&format!("--{flag}={value}")));
    };
    only("bind-address", &["127.0.0.1", "localhost"]);
    only("advertise-address", &["127.0.0.1"]);
    only("endpoint-reconciler-type", &["lease", "master-count"]);
    only("authorization-mode", &["RBAC"]);
    only("allow-privileged", &["true"]);
    only("anonymous-auth", &["false"]);
    let admission = admission(&mut arguments).map_err(Error::new)?;
    admission.unsupported().for_each(|name| unsupported(&format!("--enable-admission-plugins={name}")));
    let mut ranges = arguments.take_list("service-cluster-ip-range").into_iter();
    let service_cidr = ranges.next();
    ranges.for_each(|range| unsupported(&format!("a second range, {range}, in --service-cluster-ip-range")));

    let options = Options {
        data_dir,
        service_cidr,
        port: Some(port.parse().context(format!("--secure-port={port}"))?),
        controllers: Some(controllers()?),
        // The usual ports are for the user's own cluster.
        gateway_port: Some(0),
        dns_port: Some(0),
        dashboard_port: Some(0),
        internal: InternalOptions {
            given_tls: tls(&mut arguments)?,
            token_issuer: arguments.take_list("service-account-issuer").into_iter().next(),
            token_key_file: arguments.take("service-account-signing-key-file").map(PathBuf::from),
            admission,
            omits_deletion_finalizers: arguments.take_switch("enable-garbage-collector")? == Some(false),
            is_for_test: true,
            ..InternalOptions::default()
        },
        ..Options::default()
    };
    let is_harmless =
        |name: &str| matches!(name, "v" | "vmodule") || IGNORED_FLAGS.iter().any(|start| name.starts_with(start));
    arguments.names_left().filter(|name| !is_harmless(name)).for_each(|name| unsupported(&format!("--{name}")));
    Ok(options)
}

fn admission(arguments: &mut Arguments) -> Result<AdmissionFlags, String> {
    let flags = ["admission-control", "enable-admission-plugins", "disable-admission-plugins"];
    match flags.map(|flag| arguments.take_list(flag)) {
        [only, enabled, mut disabled] if only.is_empty() => {
            // Upstream's 1.34 does not have this one.
            let own = "PodResizeValidator".to_owned();
            disabled.extend((!enabled.contains(&own)).then_some(own));
            AdmissionFlags::new(enabled, disabled)
        }
        [only, enabled, disabled] if enabled.is_empty() && disabled.is_empty() => AdmissionFlags::only(only),
        _ => Err(format!("{} and {}/{} flags are mutually exclusive", flags[0], flags[1], flags[2])),
    }
}

fn tls(arguments: &mut Arguments) -> Result<GivenTls, Error> {
    let read = |path: PathBuf| fs::read(&path).context(format!("cannot read {}", path.display()));
    let mut path = |flag| arguments.take(flag).map(PathBuf::from);
    let folder = path("cert-dir").filter(|folder| folder.join("apiserver.crt").exists());
    let certificate = path("tls-cert-file").or(folder.as_ref().map(|folder| folder.join("apiserver.crt")));
    let key = path("tls-private-key-file").or(folder.map(|folder| folder.join("apiserver.key")));
    let server = certificate.zip(key).map(|(certificate, key)| Ok((read(certificate)?, read(key)?))).transpose()?;
    Ok(GivenTls { server, client_authorities: path("client-ca-file").map(read).transpose()?.unwrap_or_default() })
}
