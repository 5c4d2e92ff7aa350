//! The command line: one file for each command.

mod archived;
mod check;
mod completions;
mod crds;
mod examples;
mod explain;
mod find;
mod heartbeat;
mod kill;
mod list;
mod logs;
mod outcome;
mod output;
mod pods;
mod queue;
#[cfg(test)]
mod reference;
mod release;
mod render;
mod report;
mod rerun;
mod rights;
mod scan;
mod serve;
mod ui;
mod wait;
mod workload;

use std::{io, process::ExitCode, sync::Arc};

use clap::{CommandFactory, FromArgMatches, Parser};
use tracing_subscriber::{EnvFilter, fmt::writer::BoxMakeWriter};

use crate::{k8s::certificate, telemetry::log::Log, text::clip};

/// The exit code after `--timeout`. A failure has 1, and clap gives 2 to a command that is misspelt.
const TIMED_OUT: u8 = 3;

/// Clean-up, failure causes, a queue, policies and cost for Apache Spark on Kubernetes
#[derive(Parser)]
#[command(name = "sparkwarden", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the webhook and the controller
    Serve(Box<serve::Args>),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
    /// Show what dead applications still hold; read-only, and needs no install
    Scan(scan::Args),
    /// Tell one run's story: timeline, cause, executors, cost, and what goes when
    Explain(explain::Args),
    /// Show what runs now and what failed, with team, user, size and cause
    List(list::Args),
    /// Show each namespace's queue: its limits, who was promised room, and who waits for what
    Queue(queue::Args),
    /// Add up what jobs used, cost and wasted in a period, from the cluster, an archive or saved audit streams
    Report(report::Args),
    /// Wait for a job to end; exit with 0 if it succeeded, 1 if it did not, and 3 after --timeout
    Wait(wait::Args),
    /// Print the log of Spark's own container, in the driver or in an executor
    Logs(logs::Args),
    /// Forward a live job's Spark UI to a loopback port, or print its history link
    Ui(ui::Args),
    /// End a job, and keep its record, its cost and its log
    Kill(kill::Args),
    /// Run a finished SparkApplication again, or a schedule now
    Rerun(rerun::Args),

    Check(check::Args),

    Render(render::Args),
    /// Take Sparkwarden's webhooks, finalizers, owners and gates off the cluster; jobs keep running
    Release(release::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let cli = parse();
    let log = matches!(cli.command, Command::Serve(_)).then(|| Arc::new(Log::to_stderr()));
    start_logging(log.clone().map_or_else(|| BoxMakeWriter::new(io::stderr), BoxMakeWriter::new));
    let _ = certificate::provider().install_default();
    // The webhook, the Lease and builds have threads of their own. What is left mostly waits, and to hand each answer
    // from one thread to another would cost more than to read it.
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            runtime.block_on(async {
                let outcome = match cli.command {
                    Command::Serve(args) => serve::run(*args).await,
                    Command::Release(args) => release::run(args).await,
                    Command::Completions(args) => completions::run(&args),
                    Command::Crds(args) => crds::run(&args),
                    Command::Render(args) => render::run(&args),
                    Command::Check(args) => check::run(args).await,
                    Command::Scan(args) => scan::run(args).await,
                    Command::Explain(args) => explain::run(args).await,
                    Command::List(args) => list::run(args).await,
                    Command::Queue(args) => queue::run(args).await,
                    Command::Report(args) => report::run(args).await,
                    Command::Wait(args) => wait::run(args).await,
                    Command::Logs(args) => logs::run(args).await,
                    Command::Ui(args) => ui::run(args).await,
                    Command::Kill(args) => kill::run(args).await,
                    Command::Rerun(args) => rerun::run(args).await,
                };
                if let Some(log) = log {
                    log.flush().await;
                }
                outcome
            })
        });
    outcome.unwrap_or_else(|error| {
        // Whoever read our output has had enough, as `head` does.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("sparkwarden: {}", clip(&format!("{error:#}"), 2000));
        ExitCode::FAILURE
    })
}

/// kubectl runs a plugin by this name, and usage lines should show what the user typed.
fn parse() -> Cli {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = std::path::Path::new(&program).ends_with("kubectl-sparkwarden");
    let command =
        examples::add_to(Cli::command()).bin_name(if is_plugin { "kubectl sparkwarden" } else { "sparkwarden" });
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

fn start_logging(writer: BoxMakeWriter) {
    let level = std::env::var("SPARKWARDEN_LOG").unwrap_or_else(|_| "info".to_owned());
    // Only our own lines: kube's can quote a whole pod, environment and all.
    let filter = EnvFilter::try_new(format!("off,sparkwarden={level}")).unwrap_or_else(|_| {
        eprintln!("sparkwarden: SPARKWARDEN_LOG must be error, warn, info or debug; using info");
        EnvFilter::new("off,sparkwarden=info")
    });
    tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(writer).init();
}
