//! Runs `SparkApplication` resources: each becomes a driver pod and its belongings, with no JVM.

pub mod manifest;
