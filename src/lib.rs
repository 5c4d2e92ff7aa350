mod api;
mod spark;

pub fn run() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
