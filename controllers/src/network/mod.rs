//! The controllers that say where Services and Ingresses can be reached, or why they cannot. What stands behind a
//! Service is for [`endpoints`](crate::endpoints) to say.

mod ingress_status;
mod ip_addresses;
mod kubernetes_service;
mod load_balancer;
mod proxy_problems;
mod service_cidrs;

pub(crate) use ingress_status::IngressStatus;
pub(crate) use ip_addresses::IpAddresses;
pub use kubernetes_service::KubernetesService;
pub(crate) use load_balancer::LoadBalancers;
pub use proxy_problems::{Problem, ProxyProblems};
pub(crate) use service_cidrs::ServiceCidrs;
