mod api;
mod cli;
mod input;
mod policy;
mod spark;

pub fn run() -> std::process::ExitCode {
    cli::run()
}
