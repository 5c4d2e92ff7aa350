//! `sparkwarden check`: judges files, or running applications, against policies, with the webhook's own evaluator.

mod live;
mod objects;
pub(super) mod policies;
mod report;

use std::{
    io::{self, BufWriter, Write},
    iter,
    path::{Path, PathBuf},
    process::ExitCode,
};

use self::{
    objects::{Assumptions, Judge},
    report::{Entry, Report},
};
use super::output::{Format, Namespaces};
use crate::{
    input::{self, Errors, Input, InputError},
    k8s::connect::Target,
    policy::{Creator, PodRole, PolicySet, check_label_key, check_label_value},
    text::printable,
};

const BAD_INPUT: u8 = 2;

/// Judge Spark pods, settings, SparkApplications, schedules and Connect servers against policies, from files or in a running cluster
///
/// Exits with 1 if an enforced rule is broken or a live job is past a deadline, and with 2 if nothing was checked or on bad input, which does not hide the results of the rest.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Pods, SparkApplications, ScheduledSparkApplications, SparkConnects, lists or driver ConfigMaps in YAML or JSON, a spark-defaults.conf, a directory, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "live", conflicts_with_all = ["live", "namespace", "all_namespaces"])]
    files: Vec<PathBuf>,

    /// A file or directory with SparkPolicy objects; may be repeated [default with --live: the cluster's]
    #[arg(short, long = "policy", value_name = "FILE", required_unless_present = "live")]
    policies: Vec<PathBuf>,

    /// Judge the applications that are running, as if they were submitted now
    #[arg(long, conflicts_with_all = ["submitter", "submitter_groups", "template"])]
    live: bool,

    #[command(flatten)]
    namespaces: Namespaces,

    /// A label that the namespace has; may be repeated, or separated by commas
    #[arg(long = "namespace-label", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    namespace_labels: Vec<(String, String)>,

    /// The user who submits, for a policy's exempt.users
    #[arg(long, value_name = "USER")]
    submitter: Option<String>,

    /// A group of that user, for a policy's exempt.groups; may be repeated
    #[arg(long = "submitter-group", value_name = "GROUP")]
    submitter_groups: Vec<String>,

    /// Read the pods as pod templates for this role, which need no spark-role label
    #[arg(long, value_name = "ROLE")]
    template: Option<TemplateRole>,

    /// How to print the results
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    options: crate::manifest::Options,

    #[command(flatten)]
    target: Target,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum TemplateRole {
    Driver,
    Executor,
}

pub(super) fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.trim().split_once('=').ok_or("expected KEY=VALUE, such as team=ads")?;
    check_label_key(key).and(check_label_value(value)).map(|()| (key.to_owned(), value.to_owned()))
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.files.iter().chain(&args.policies).filter(|path| *path == Path::new("-")).count() > 1 {
        return Ok(bad_input("standard input (-) can be read only once"));
    }
    let errors = &Errors::default();
    let policies = policies::load(&args.policies, errors);
    let lacks_policies = errors.any();
    if args.live && !lacks_policies {
        return Ok(check_live(args, policies)
            .await
            .unwrap_or_else(|error| bad_input(&printable(&format!("{error:#}"), 2000))));
    }
    let inputs: Vec<Input> = args.files.iter().flat_map(|path| read(path, errors)).collect();
    let assumptions = Assumptions {
        namespace_labels: args.namespace_labels.into_iter().collect(),
        creator: Creator { user: args.submitter.as_deref().unwrap_or_default(), groups: &args.submitter_groups },
        template: args.template.map(|role| match role {
            TemplateRole::Driver => PodRole::Driver,
            TemplateRole::Executor => PodRole::Executor,
        }),
        options: args.options,
    };
    let mut report = Report::new(&policies);
    let judge = Judge::new(&inputs, &policies, &assumptions);
    // Each is judged as it is printed, since the results can be hundreds of times the input.
    let entries = inputs.iter().filter_map(|input| judge.entry(input).map_err(|all| errors.print_all(all)).ok()?);
    // Without one of the policies, "passed" could be untrue.
    let mut entries = entries.filter(|_| !lacks_policies).peekable();
    if entries.peek().is_some() || !errors.any() {
        print(&mut report, entries, args.output, errors)?;
    }
    if errors.any() {
        return Ok(ExitCode::from(BAD_INPUT));
    }
    if report.checked() == 0 {
        return Ok(bad_input(
            "nothing was checked; give Spark pods or settings, and --namespace-label for a policy to select",
        ));
    }
    Ok(report.exit_code())
}

/// In a cluster, finding no application to judge is an answer and not an error.
async fn check_live(args: Args, given: PolicySet) -> anyhow::Result<ExitCode> {
    let api = args.target.connect().await?;
    let policies = if args.policies.is_empty() { live::stored_policies(&api).await? } else { given };
    let mut report = Report::new(&policies);
    let labels = args.namespace_labels.into_iter().collect();
    live::judge_all(&api, &args.namespaces.resolve(&api), &labels, &policies, &mut report).await?;
    print(&mut report, iter::empty(), args.output, &Errors::default())?;
    Ok(report.exit_code())
}

/// A reader that has seen enough (`| head`) must not change the exit code.
fn print<'a>(
    report: &mut Report<'a>,
    rest: impl Iterator<Item = Entry<'a>>,
    format: Format,
    errors: &Errors,
) -> anyhow::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    let written = report.write_entries(rest, format, &mut stdout);
    match written.and_then(|()| report.write_summary(errors.count(), format, &mut stdout)).and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// A file with nothing in it is an error, since that is what a failed `helm template > file` leaves behind.
fn read(path: &Path, errors: &Errors) -> Vec<Input> {
    let inputs = errors.read(path);
    if inputs.as_ref().is_some_and(Vec::is_empty) {
        errors.print(InputError::new(&input::name(path), None, "holds no objects"));
    }
    inputs.unwrap_or_default()
}

fn bad_input(error: &str) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::from(BAD_INPUT)
}
