//! Sparkwarden: an admission webhook and a light controller for Apache Spark on Kubernetes.
//!
//! The command line is the interface; this library exists to be its `main`.

mod admission;
mod api;
mod cli;
mod cluster;
#[cfg(test)]
mod fixtures;
mod input;
mod policy;
mod settings;
mod spark;
mod submit;
mod telemetry;
mod text;
mod tracker;

pub use cli::run;
