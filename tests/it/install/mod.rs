//! A cluster-wide install, from the chart to the way out.

mod certificates;
mod chart;
mod commands;
mod namespaces;
mod node;
mod release;
mod replicas;
