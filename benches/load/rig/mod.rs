//! What every scenario needs: a control plane with policies in force, Sparkwarden, and pods to send them.

pub mod api;
pub mod audit;
pub mod cluster;
pub mod job;
pub mod pods;
pub mod variants;
pub mod warden;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};

const PATIENCE: Duration = Duration::from_secs(180);
/// Enough requests at once to keep an API server busy.
pub const CLIENTS: usize = 16;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Calls `task` with each number below `count`, from that many `clients` at once.
pub async fn each<T>(count: usize, clients: usize, task: impl AsyncFn(usize) -> Result<T>) -> Result<Vec<T>> {
    stream::iter(0..count).map(|index| task(index)).buffer_unordered(clients).try_collect().await
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        // Short waits are timed closely, and long ones are not disturbed.
        tokio::time::sleep((began.elapsed() / 50).clamp(Duration::from_millis(10), Duration::from_millis(100))).await;
    }
    Ok(())
}

/// How many seconds `work` takes.
pub async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let began = Instant::now();
    work.await?;
    Ok(began.elapsed().as_secs_f64())
}

pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

/// The sum of the Prometheus series of that name whose labels include `label`.
pub fn metric(exposition: &str, name: &str, label: &str) -> f64 {
    let series = exposition.lines().filter_map(|line| line.strip_prefix(name));
    let chosen = series.filter(|rest| rest.starts_with([' ', '{']) && rest.contains(label));
    chosen.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok()).fold(0.0, |sum, value| sum + value)
}
