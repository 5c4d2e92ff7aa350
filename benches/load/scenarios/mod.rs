//! One file for each scenario.

mod applications;
mod bystanders;
mod latency;
mod release;
mod replay;
mod reviews;
mod scale;
mod writes;

use crate::{Options, report::Report};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Scenario {
    Reviews,
    Latency,
    Release,
    Writes,
    Applications,
    Bystanders,
    Scale,
}

impl Scenario {
    pub async fn run(self, options: &Options, report: &mut Report) -> anyhow::Result<()> {
        match self {
            Self::Reviews => reviews::run(options, report).await,
            Self::Latency => latency::run(options, report).await,
            Self::Release => release::run(options, report).await,
            Self::Writes => writes::run(options, report).await,
            Self::Applications => applications::run(options, report).await,
            Self::Bystanders => bystanders::run(options, report).await,
            Self::Scale => scale::run(options, report).await,
        }
    }
}
