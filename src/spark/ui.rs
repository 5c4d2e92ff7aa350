//! Where a driver's UI and REST API listen.

use std::time::Duration;

use serde_json::Value;

pub const DEFAULT_PORT: u16 = 4040;
/// The default of `spark.port.maxRetries`. Each further driver in one pod takes the next port.
pub const PORT_RETRIES: u16 = 16;
/// A driver takes up to 10 s over the first call to its REST API.
pub const REST_TIMEOUT: Duration = Duration::from_secs(15);

/// A driver pod declares its port, and a host pod usually does not.
pub fn declared_port(pod: &Value) -> Option<u16> {
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let mut ports = containers.flat_map(|container| container["ports"].as_array().into_iter().flatten());
    ports.find(|port| port["name"] == "spark-ui")?["containerPort"].as_u64()?.try_into().ok()
}
