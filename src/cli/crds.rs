//! `sparkwarden crds`

use std::{io::Write, process::ExitCode};

use crate::api;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also print that of SparkApplication; leave it out where the Kubeflow operator has installed its own
    #[arg(long)]
    spark_applications: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut stdout = std::io::stdout().lock();
    for crd in api::crds().into_iter().chain(args.spark_applications.then(api::application::crd)) {
        write!(stdout, "---\n{}", serde_saphyr::to_string(&crd)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
