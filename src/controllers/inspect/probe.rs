//! Calls to a driver's REST API. A tenant answers them, so they carry no credentials, follow no redirect, and are bounded in
//! time and bytes.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use reqwest::{Client, redirect::Policy};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{
    api::run::Mode,
    runtime::blocking::Blocking,
    spark::ui::{self, DEFAULT_PORT, PORT_RETRIES, REST_TIMEOUT},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Enough for 4,000 executors, or for the 1,000 stages that Spark keeps.
const LARGEST_ANSWER: usize = 8 << 20;
/// Only `LARGE_AT_ONCE` answers can be longer than this at one time.
const SMALL_ANSWER: usize = 256 << 10;
const LARGE_AT_ONCE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unknown {
    #[error("the driver runs in no known pod")]
    NoPod,
    #[error("the driver's pod has no IP address of its own")]
    NoAddress,
    #[error("nothing answers on the port of the driver's UI; spark.ui.enabled may be false")]
    Closed,
    #[error("the driver did not answer in time; it is too busy, or a NetworkPolicy is in the way")]
    Slow,
    #[error("the driver's UI answers with status {0}; it may need a login")]
    Refused(u16),
    #[error("the driver's answer is larger than {} MiB", LARGEST_ANSWER >> 20)]
    TooLarge,
    #[error("what answers on the port of the driver's UI is not this application's REST API")]
    Rubbish,
}

impl From<reqwest::Error> for Unknown {
    fn from(error: reqwest::Error) -> Self {
        match error {
            _ if error.is_timeout() => Self::Slow,
            _ if error.is_connect() => Self::Closed,
            _ => Self::Rubbish,
        }
    }
}

/// Where the UI may be. A host pod can hold several drivers, each on the next port.
pub fn addresses(pod: &Value, mode: Mode) -> Result<Vec<SocketAddr>, Unknown> {
    // A node reports the address. No pod has a link-local one, and a cloud's metadata service does.
    let is_link_local = |ip: &IpAddr| match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    let ip = pod["status"]["podIP"].as_str().and_then(|ip| ip.parse().ok());
    let ip = ip.filter(|ip| !is_link_local(ip) && pod["spec"]["hostNetwork"] != true).ok_or(Unknown::NoAddress)?;
    let first = ui::declared_port(pod).unwrap_or(DEFAULT_PORT);
    let last = if mode == Mode::Cluster { first } else { first.saturating_add(PORT_RETRIES) };
    Ok((first..=last).map(|port| SocketAddr::new(ip, port)).collect())
}

pub struct Probe {
    client: Client,
    large: Semaphore,
    blocking: Blocking,
}

impl Probe {
    pub fn new() -> reqwest::Result<Self> {
        let client = Client::builder().no_proxy().redirect(Policy::none()).http1_only().tls_certs_only([]);
        // A connection that is kept for each driver would be thousands.
        let client = client.pool_max_idle_per_host(0).connect_timeout(CONNECT_TIMEOUT).build()?;
        Ok(Self { client, large: Semaphore::new(LARGE_AT_ONCE), blocking: Blocking::default() })
    }

    /// The list at the URL, and how many bytes that took.
    pub async fn list<T: DeserializeOwned + Send + 'static>(
        &self,
        namespace: &str,
        url: &str,
    ) -> Result<(Vec<T>, usize), Unknown> {
        let call = async {
            let mut answer = self.client.get(url).send().await?;
            if answer.status() != 200 {
                return Err(Unknown::Refused(answer.status().as_u16()));
            }
            let (mut body, mut permit) = (Vec::new(), None);
            while let Some(chunk) = answer.chunk().await? {
                if body.len() + chunk.len() > LARGEST_ANSWER {
                    return Err(Unknown::TooLarge);
                }
                if body.len() + chunk.len() > SMALL_ANSWER && permit.is_none() {
                    permit = Some(self.large.acquire().await);
                }
                body.extend_from_slice(&chunk);
            }
            let (size, parse) = (body.len(), move || serde_json::from_slice(&body).ok());
            let list =
                if permit.is_some() { self.blocking.run(namespace, parse).await.ok().flatten() } else { parse() };
            Ok((list.ok_or(Unknown::Rubbish)?, size))
        };
        tokio::time::timeout(REST_TIMEOUT, call).await.unwrap_or(Err(Unknown::Slow))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pods_own_address_is_called() {
        let pod =
            |ip: &str, host_network: bool| json!({"spec": {"hostNetwork": host_network}, "status": {"podIP": ip}});
        let first = |pod: Value, mode| addresses(&pod, mode).map(|all| (all[0].to_string(), all.len()));
        assert_eq!(first(pod("10.1.2.3", false), Mode::Cluster), Ok(("10.1.2.3:4040".to_owned(), 1)));
        assert_eq!(first(pod("fd00::7", false), Mode::Client), Ok(("[fd00::7]:4040".to_owned(), 17)));
        let others = ["169.254.0.9", "::ffff:169.254.0.9", "fe80::1", "", "example.com"].map(|ip| pod(ip, false));
        for other in others.into_iter().chain([pod("10.1.2.3", true)]) {
            assert_eq!(first(other, Mode::Cluster), Err(Unknown::NoAddress));
        }
    }
}
