//! Connections that last: WebSockets, SPDY and HTTP/2, how they are let in, and what is left when their clients go.

mod credentials;
mod port_forward;
mod resets;
pub(crate) mod upgraded;
mod watches;
