//! The examples at the end of each command's help.

use clap::Command;

/// Each is a comment and the arguments. The help would wrap a line of over 80 columns, so a newline breaks it first.
pub const EXAMPLES: &[(&str, &str)] = &[
    ("Run in a cluster, and keep failed drivers for a week", "serve --keep-failed 7d"),
    ("Run on your own machine, against a local cluster", "serve --self-install https://127.0.0.1:9443"),
    (
        "Print every CRD, for kubectl apply --server-side",
        "crds --spark-applications --scheduled-applications --spark-connect",
    ),
    ("See what has leaked in the whole cluster", "scan -A"),
    ("See why the last run of a job failed", "explain daily-etl -n analytics"),
    ("Find a run that the cluster no longer has", "explain daily-etl -n analytics --archive s3://acme-spark/prod"),
    ("See the runs of every namespace", "list -A"),
    ("See who waits in a namespace, and for what", "queue -n analytics"),
    ("See what each job has used in the last day", "report --since 1d --by job"),
    (
        "Make January's bill for each team",
        "report --archive s3://acme-spark/prod --by team\n--since 2026-01-01 --until 2026-02-01 --prices prices.yaml -o csv",
    ),
    ("Wait for up to an hour", "wait daily-etl -n analytics --timeout 1h"),
    ("Follow the driver's log", "logs daily-etl -n analytics -f"),
    ("Read the end of an executor's log", "logs daily-etl -n analytics --executor 3 --tail 100"),
    ("Open a live job's Spark UI", "ui daily-etl -n analytics"),
    ("End a job, and keep its log", "kill daily-etl -n analytics"),
    ("Run a finished SparkApplication again", "rerun nightly-etl -n analytics"),
    (
        "Try a manifest against a policy, with no cluster",
        "check examples/applications/pi.yaml\n--policy examples/tenant-limits.yaml --namespace-label tier=shared",
    ),
    ("See which running jobs a policy would refuse", "check --live -A --policy examples/tenant-limits.yaml"),
    ("See the objects that a SparkApplication becomes", "render examples/applications/pi.yaml"),
    ("Let deleted pods go while Sparkwarden is down", "release --finalizers-only"),
    ("Print the completions for bash", "completions bash"),
];

/// As lines for a shell.
pub fn of(command: &str) -> impl Iterator<Item = String> {
    let own = EXAMPLES.iter().filter(move |(_, arguments)| arguments.split(' ').next() == Some(command));
    own.flat_map(|(comment, arguments)| {
        let example = format!("# {comment}\nsparkwarden {}", arguments.replace('\n', " \\\n  "));
        Vec::from_iter(example.lines().map(str::to_owned))
    })
}

pub fn add_to(cli: Command) -> Command {
    cli.mut_subcommands(|command| {
        let lines = String::from_iter(of(command.get_name()).map(|line| format!("\n  {line}")));
        command.after_help(format!("Examples:{lines}"))
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_has_an_example_that_it_accepts() {
        for command in add_to(Cli::command()).get_subcommands_mut() {
            let expected = format!("\n  sparkwarden {} ", command.get_name());
            assert!(command.render_help().to_string().contains(&expected), "{expected}");
            assert_eq!(of(command.get_name()).find(|line| "  ".len() + line.len() > 80), None);
        }
        for (_, arguments) in EXAMPLES {
            Cli::command()
                .try_get_matches_from(["sparkwarden"].into_iter().chain(arguments.split_whitespace()))
                .unwrap();
        }
    }
}
