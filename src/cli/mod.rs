mod check;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "sparkwarden")]
enum Command {
    Check(check::Args),
}

#[tokio::main]
pub async fn run() -> ExitCode {
    let Command::Check(args) = Command::parse();
    check::run(args).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
