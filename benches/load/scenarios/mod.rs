//! One file for each scenario.

mod applications;
mod bystanders;
mod growth;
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
    Applications,
    Writes,
    Bystanders,
    Scale,
    Growth,
}

impl Scenario {
    /// Those that time nothing can run side by side.
    pub fn is_timed(self) -> bool {
        !matches!(self, Self::Writes | Self::Bystanders)
    }

    // One thread, so that the generator never takes more than a core from what it measures.
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self, options: &Options, report: &mut Report) -> anyhow::Result<()> {
        match self {
            Self::Reviews => reviews::run(options, report).await,
            Self::Latency => latency::run(options, report).await,
            Self::Release => release::run(options, report).await,
            Self::Writes => writes::run(options, report).await,
            Self::Applications => applications::run(options, report).await,
            Self::Bystanders => bystanders::run(options, report).await,
            Self::Scale => scale::run(options, report).await,
            Self::Growth => growth::run(options, report).await,
        }
    }
}
