fn main() -> std::process::ExitCode {
    sparkwarden::run()
}
