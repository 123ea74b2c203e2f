//! The variables that only a process needs. It inherits none but `PATH`.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::Path;

use crate::pod::environment::Variables;

/// Names the folder that stands for a container's `/`.
pub(crate) const ROOT: &str = "KICKSLED_ROOT";

pub(super) fn of_host(root: &Path, pod: &str) -> Variables {
    let root = root.to_string_lossy();
    let path = std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".to_owned());
    let all = [("PATH", &*path), ("HOME", &root), (ROOT, &root), ("HOSTNAME", pod)];
    all.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

pub(crate) fn of_network(address: Ipv4Addr, gateway: SocketAddrV4, namespace: &str) -> Variables {
    let mut all = proxy_variables(gateway, namespace);
    all.insert("POD_IP".to_owned(), address.to_string());
    all
}

/// What lets a program reach Services by name. The user in the proxy's URL is the namespace of a bare name.
pub fn proxy_variables(gateway: SocketAddrV4, namespace: &str) -> Variables {
    let (mut all, mut user) = (Variables::from([("no_proxy".into(), "127.0.0.1,localhost".into())]), String::new());
    if namespace != "default" {
        user = format!("{namespace}:-@");
        // The same for a resolver that asks the cluster's DNS.
        all.insert("LOCALDOMAIN".into(), format!("{namespace}.svc.cluster.local svc.cluster.local cluster.local"));
    }
    all.insert("http_proxy".into(), format!("http://{user}{gateway}"));
    all
}
