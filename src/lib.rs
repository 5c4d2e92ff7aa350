//! Sparkwarden: an admission webhook and a light controller for Apache Spark on Kubernetes.
//!
//! The command line is the interface; this library exists to be its `main`.

// Without `run`, a fuzz build compiles the parsers alone.
#![cfg_attr(fuzzing, allow(unused))]

mod admission;
mod api;
mod cli;
mod cluster;
#[cfg(test)]
mod fixtures;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod input;
mod policy;
mod settings;
mod spark;
mod submit;
mod telemetry;
mod text;
mod tracker;

#[cfg(not(fuzzing))]
pub use cli::run;
