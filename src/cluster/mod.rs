//! Everything that touches the cluster: calls, caches, certificates and registration.

mod allowance;
pub mod api;
pub mod cache;
pub mod certificate;
pub mod configurations;
pub mod connect;
mod feed;
pub mod lease;
pub mod lineage;
mod lockout;
pub mod queue;
pub mod registration;
pub mod rights;
pub mod store;
pub mod watch;
