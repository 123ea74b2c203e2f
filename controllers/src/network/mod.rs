//! The controllers that say where Services and Ingresses can be reached, or why they cannot. What stands behind a
//! Service is for [`endpoints`](crate::endpoints) to say.

mod ingress_status;
mod kubernetes_service;
mod load_balancer;
mod proxy_problems;

pub(crate) use ingress_status::IngressStatus;
pub use kubernetes_service::KubernetesService;
pub(crate) use load_balancer::LoadBalancers;
pub use proxy_problems::{Problem, ProxyProblems};
