//! Acts as `kube-apiserver`: a cluster that looks as envtest's does, with the certificates that envtest has made.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use kicksled_apiserver::{GivenTls, admission_plugins};

use super::{Arguments, Journal, STARTED, etcd};
use crate::cli::signals::Signals;
use crate::cluster::Switches;
use crate::error::Context;
use crate::{Builder, Error};

const CONTROLLERS: &str = "KICKSLED_CONTROLLERS";

/// Flags that change nothing that a test could see here, each by how its name begins.
const IGNORED_FLAGS: [&str; 19] = [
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
    "service-account-signing-key-file",
    "shutdown-",
    "watch-cache",
];

pub(super) async fn serve(arguments: Arguments, journal: &Journal) -> Result<ExitCode, Error> {
    let mut signals = Signals::catch()?;
    let builder =
        describe(arguments, &|flag| journal.warn(&format!("kicksled does not support {flag}, and ignores it")))?;
    let _cluster = builder.start().await?;
    journal.note(STARTED);
    signals.next().await;
    Ok(ExitCode::SUCCESS)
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

fn describe(mut arguments: Arguments, unsupported: &dyn Fn(&str)) -> Result<Builder, Error> {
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
    only(
        "service-account-issuer",
        &["127.0.0.1", "localhost"].map(|host| format!("https://{host}:{port}/")).each_ref().map(String::as_str),
    );
    only("allow-privileged", &["true"]);
    only("anonymous-auth", &["false"]);
    only("enable-admission-plugins", &Vec::from_iter(admission_plugins()));
    let mut ranges = arguments.take_list("service-cluster-ip-range").into_iter();
    let service_cidr = ranges.next();
    ranges.for_each(|range| unsupported(&format!("a second range, {range}, in --service-cluster-ip-range")));

    let builder = Builder {
        data_dir,
        service_cidr,
        port: Some(port.parse().context(format!("--secure-port={port}"))?),
        controllers: Some(controllers()?),
        given_tls: tls(&mut arguments)?,
        disabled_admission_plugins: arguments.take_list("disable-admission-plugins"),
        omits_deletion_finalizers: arguments.take_switch("enable-garbage-collector")? == Some(false),
        // The usual ports are for the user's own cluster.
        gateway_port: Some(0),
        dns_port: Some(0),
        dashboard_port: Some(0),
        is_for_test: true,
        ..Builder::default()
    };
    let is_harmless =
        |name: &str| matches!(name, "v" | "vmodule") || IGNORED_FLAGS.iter().any(|start| name.starts_with(start));
    arguments.names_left().filter(|name| !is_harmless(name)).for_each(|name| unsupported(&format!("--{name}")));
    Ok(builder)
}

fn tls(arguments: &mut Arguments) -> Result<GivenTls, Error> {
    let read = |path: PathBuf| fs::read(&path).context(format!("cannot read {}", path.display()));
    let folder = arguments.take("cert-dir").map(PathBuf::from).filter(|folder| folder.join("apiserver.crt").exists());
    let [certificate, key] =
        [("tls-cert-file", "apiserver.crt"), ("tls-private-key-file", "apiserver.key")].map(|(flag, usual)| {
            arguments.take(flag).map(PathBuf::from).or(folder.as_ref().map(|folder| folder.join(usual)))
        });
    Ok(GivenTls {
        server: certificate
            .zip(key)
            .map(|(certificate, key)| Ok::<_, Error>((read(certificate)?, read(key)?)))
            .transpose()?,
        client_authorities: arguments
            .take("client-ca-file")
            .map(|path| read(path.into()))
            .transpose()?
            .unwrap_or_default(),
    })
}
