//! `sparkwarden release`: the way out. It takes off what would outlive Sparkwarden, and deletes no workload.

mod budgets;
mod controller;
mod parked;
mod progress;
mod queue;
mod sweep;
mod tickets;
mod webhooks;

use std::{
    io::{
        Write, {self},
    },
    process::ExitCode,
};

use anyhow::{Context, ensure};

use super::heartbeat::{Heartbeat, OwnNamespace};
use crate::{
    api::{duration::HumanDuration, meta::Kind},
    controllers::runs::plan::FinalizerChange,
    k8s::{client::Api, configurations::Configuration, connect::Target},
    text::{count, namespace_name},
};
use sweep::Sweep;

#[derive(clap::Args)]
pub struct Args {
    /// Work in this namespace only, and leave the webhook configurations [default: every namespace]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
    /// Work in every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// For an outage: take off finalizers, and leave owners and the install as they are
    #[arg(long)]
    finalizers_only: bool,
    /// For an outage or before a rollback: restore the size and remove the gate of each pod in a queue, and no more
    #[arg(long, conflicts_with = "finalizers_only")]
    queue_only: bool,
    /// How long to keep trying while a ResourceQuota has no room for a queued pod's true size
    #[arg(long, value_name = "TIME", default_value = "1m", conflicts_with = "finalizers_only")]
    timeout: HumanDuration,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// First scale the Deployment sparkwarden to zero
    #[arg(long, conflicts_with_all = ["namespace", "finalizers_only", "queue_only"])]
    stop_controller: bool,
    #[command(flatten)]
    home: OwnNamespace,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let api = args.target.connect().await?;
    // A user who may not read namespaces gets no such check.
    if let Some(name) = &args.namespace
        && matches!(api.get_meta(Kind::Namespace, "", name).await, Ok(None))
    {
        anyhow::bail!("there is no namespace {name}");
    }
    if args.queue_only {
        let emptied = empty_queue(&api, &args).await;
        if args.home.resolve(&api).await.heartbeat(&api).await == Heartbeat::Running {
            eprintln!("warning: a controller holds the Lease, and queues new jobs for as long as a policy has a queue");
        }
        emptied?;
    } else if args.finalizers_only {
        sweep(&api, &args, None).await?;
    } else {
        let guarding = withdraw(&api, &args).await?;
        // The queue may have to wait for a quota, and nothing else must wait with it. No failure stops the other steps.
        let steps = [
            sweep(&api, &args, guarding).await,
            budgets::delete(&api, args.namespace.as_deref().unwrap_or_default(), args.dry_run).await,
            empty_queue(&api, &args).await,
        ];
        let failures = Vec::from_iter(steps.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
        ensure!(failures.is_empty(), "{}", failures.join(". Also, "));
    }
    Ok(ExitCode::SUCCESS)
}

async fn empty_queue(api: &Api, args: &Args) -> anyhow::Result<()> {
    let namespace = args.namespace.as_deref().unwrap_or_default();
    match args.dry_run {
        true => queue::preview(api, namespace, args.queue_only).await,
        false => queue::empty(api, namespace, args.timeout, args.queue_only).await,
    }
}

/// Takes off finalizers and owners, and then deletes the configuration that is `guarding`.
async fn sweep(api: &Api, args: &Args, guarding: Option<Configuration>) -> anyhow::Result<()> {
    let namespace = args.namespace.as_deref().unwrap_or_default();
    let sweep = Sweep { api, namespace, finalizers_only: args.finalizers_only };
    if args.dry_run {
        let found = sweep.find().await?;
        for (namespace, change) in &found {
            let what = match (change.finalizer == FinalizerChange::Release, change.drop_owners.is_empty()) {
                (true, true) => "finalizer",
                (true, false) => "finalizer and owner",
                (false, _) => "owner",
            };
            say(format_args!("would release {} {namespace}/{}: {what}", change.kind, change.object.name));
        }
        say(format_args!("would release {}", tally(found.iter().map(|(_, change)| change.kind))));
        return Ok(());
    }
    let outcome = sweep.run().await?;
    match &guarding {
        Some(configuration) if outcome.failures.is_empty() => webhooks::delete(configuration).await?,
        Some(configuration) => eprintln!(
            "the {} stays, with the eviction guard alone; the descheduler cannot evict until it is deleted",
            webhooks::name(configuration)
        ),
        None => {}
    }
    say(format_args!("released {}", tally(outcome.released.into_values())));
    for failure in &outcome.failures {
        eprintln!("{failure}");
    }
    let left = outcome.failures.len();
    ensure!(left == 0, "{left} could not be released; remove the cause and run this again");
    Ok(())
}

/// Sees to it that nothing puts back what the sweep takes off. Returns the configuration to delete after the sweep.
async fn withdraw(api: &Api, args: &Args) -> anyhow::Result<Option<Configuration>> {
    let mut configurations = Configuration::read_all(api).await.context("cannot read the webhook configurations")?;
    let registered = configurations.iter().find_map(Configuration::home);
    if let (Some(given), Some(registered)) = (&args.home.own_namespace, registered) {
        ensure!(
            given == registered,
            "Sparkwarden is installed in {registered}, not in {given}; leave --own-namespace out"
        );
    }
    let home = args.home.own_namespace.as_deref().or(registered).unwrap_or("sparkwarden").to_owned();
    if let Some(namespace) = &args.namespace {
        ensure!(*namespace != home, "-n names the namespace to release, and {home} is Sparkwarden's own; leave -n out");
        configurations.clear();
    }
    // A refusal must leave the install whole.
    if !args.dry_run && !args.stop_controller {
        controller::require_absent(api, &home).await?;
    }
    if args.dry_run {
        configurations.drain(..).for_each(|one| say(format_args!("would delete {}", webhooks::name(&one))));
    }
    // Before the controller stops, or validation that fails closed would refuse drivers in between.
    let guarding = webhooks::stop_admission(configurations).await?;
    match (args.stop_controller, args.dry_run) {
        (true, true) => say(format_args!("would scale the Deployment {home}/{} to zero", controller::DEPLOYMENT)),
        (true, false) => controller::stop(api, &home).await?,
        (false, _) => {}
    }
    Ok(guarding)
}

/// A reader that has gone away must not stop a release halfway.
fn say(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn tally(kinds: impl Iterator<Item = Kind>) -> String {
    let (pods, others): (Vec<_>, Vec<_>) = kinds.partition(|kind| *kind == Kind::Pod);
    format!("{} and {}", count(pods.len(), "pod"), count(others.len(), "ConfigMap"))
}
