//! `sparkwarden crds`

use std::{io::Write, process::ExitCode};

pub fn run() -> anyhow::Result<ExitCode> {
    let mut stdout = std::io::stdout().lock();
    for crd in crate::api::crds() {
        write!(stdout, "---\n{}", serde_saphyr::to_string(&crd)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
