//! Finds the runs and the SparkApplications that a name stands for. Every command for a job's owner starts here.

pub mod applications;
mod name;
mod refusals;
pub mod schedules;

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use anyhow::{anyhow, bail};
use kube::api::ListParams;

use super::{
    outcome,
    output::{Namespaces, place, relative, table},
    rights::Needs,
};
use crate::{
    api::{keys, meta::Kind, run::SparkRun, stored_run::StoredRun, time::UnixSeconds},
    controllers::applications::Application,
    k8s::client::{Api, ApiError, Query, Read},
    spark::role::APP_ID_LABEL,
    text::count,
};
pub use name::Name;
use name::{Fit, Only};
pub use refusals::Refusal;

#[derive(clap::Args)]
pub struct Wanted {
    /// The name of a run, a SparkApplication, a schedule, a pod or a job, or an app id or a Kyuubi tag
    #[arg(value_name = "NAME", value_parser = name::not_empty)]
    name: String,
    #[command(flatten)]
    namespaces: Namespaces,
}

impl Wanted {
    pub fn resolve(&self, api: &Api) -> Name {
        Name::parse(&self.name, self.namespaces.resolve(api))
    }

    /// With no context to name a namespace, it is looked for in all.
    pub fn resolve_without_cluster(&self) -> Name {
        Name::parse(&self.name, self.namespaces.namespace.clone().unwrap_or_default())
    }
}

pub fn label<'a>(run: &'a SparkRun, key: &str) -> Option<&'a str> {
    run.metadata.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn full_name(run: &SparkRun) -> String {
    format!("{}/{}", run.namespace(), run.name())
}

/// A job's name can match thousands of runs, of which only the newest are kept.
#[derive(Default)]
pub struct Newest {
    /// Newest first.
    pub kept: Vec<SparkRun>,
    pub count: usize,
}

impl Newest {
    pub const KEPT: usize = 10;

    pub fn add(&mut self, run: SparkRun) {
        let age = |run: &SparkRun| {
            // A record in the archive has no version.
            let end = run.status.as_ref().and_then(|status| status.finish_time).filter(|_| run.version() == 0);
            Reverse((run.created(), !run.is_final(), run.version(), end))
        };
        self.count += 1;
        self.kept.insert(self.kept.partition_point(|other| age(other) < age(&run)), run);
        self.kept.truncate(Self::KEPT);
    }

    pub fn newest(&self) -> Option<&SparkRun> {
        self.kept.first()
    }

    /// For a person to choose from.
    pub fn table(&self) -> String {
        let now = UnixSeconds::now();
        let rows = self.kept.iter().map(|run| {
            let phase = run.status.as_ref().and_then(|status| status.phase).map(|phase| phase.to_string());
            let job = label(run, keys::JOB).or(run.spec.app_name.as_deref()).unwrap_or_default();
            [full_name(run), job.to_owned(), phase.unwrap_or_default(), relative(run.created().min(now), now)]
        });
        let more = self.count - self.kept.len();
        table("  ", rows) + &if more > 0 { format!("  and {}\n", count(more, "older run")) } else { String::new() }
    }
}

#[derive(Default)]
pub struct Found {
    /// The runs that the whole name fits.
    pub runs: Newest,
    /// Those of them that have not ended.
    pub live: Newest,
    /// The namespaces and names of the first few SparkApplications of which they are attempts.
    pub owners: BTreeSet<(String, String)>,
    /// The SparkApplications of that very name, newest first.
    pub applications: Vec<Arc<Application>>,
    /// Runs with a name that only contains it. No command acts on these.
    pub similar: Newest,
}

impl Found {
    fn add(&mut self, run: SparkRun) {
        if let Some(owner) = applications::claimed_by(&run).filter(|_| self.owners.len() < Newest::KEPT) {
            self.owners.insert((run.namespace().to_owned(), owner.to_owned()));
        }
        if !run.is_final() {
            self.live.add(run.clone());
        }
        self.runs.add(run);
    }

    /// The newest run that has had a pod, for a command that only reads.
    pub fn run_to_read(&self, name: &Name) -> anyhow::Result<&SparkRun> {
        let Some(run) = self.runs.kept.iter().find(|run| run.is_claimed()) else {
            return Err(self.runs.newest().map_or_else(|| self.no_run(name), |run| anyhow!(outcome::headline(run))));
        };
        if self.runs.count > 1 {
            eprintln!("Using {}, the newest of {} that match.", full_name(run), count(self.runs.count, "run"));
        }
        Ok(run)
    }

    pub fn list_similar(&self, name: &Name) {
        if self.similar.count > 0 {
            eprint!("{:?} is only part of a name. These runs have it:\n{}", name.text, self.similar.table());
        }
    }

    /// Lists the candidates, and returns the error to end with.
    pub fn no_run(&self, name: &Name) -> anyhow::Error {
        if let Some(application) = self.applications.first() {
            return anyhow!("there is no run on record; {}", outcome::of_application(application));
        }
        self.list_similar(name);
        let advice = match (self.similar.count, name.namespace.as_str()) {
            (1.., _) => "give one of the names above in full",
            (_, "") => "records expire, and do not list executors that are gone",
            _ => "try -n or -A; records expire, and do not list executors that are gone",
        };
        anyhow!("no run, pod or app id {:?} in {}; {advice}", name.text, place(&name.namespace))
    }
}

impl Name {
    pub async fn find(&self, api: &Api) -> anyhow::Result<Found> {
        let mut found = Found::default();
        if !self.namespace.is_empty()
            && self.may_be(Only::Run)
            && let Ok(Some(run)) = api.read(Kind::SparkRun, &self.namespace, &self.text).await
        {
            found.add(readable(run)?);
            return Ok(found);
        }
        if self.may_be(Only::Application) {
            found.applications = applications::named(api, self).await?;
        }
        let visit = |run: SparkRun| match self.fit(&run) {
            Fit::Whole => found.add(run),
            _ if found.applications.iter().any(|it| applications::is_latest_attempt(&run, it)) => found.add(run),
            Fit::Part => found.similar.add(run),
            Fit::None => {}
        };
        for_each_run(api, &self.namespace, visit).await?;
        if found.runs.count == 0 && self.may_be(Only::Pod) {
            // An executor's name, and an app id that only executors have, are known from the pods alone.
            for (namespace, name) in self.runs_of_pods(api).await {
                let run = api.read_or_list(Kind::SparkRun, &namespace, &name).await;
                if let Some(Ok(StoredRun(run))) = run.needs("get", "sparkruns", &namespace)? {
                    found.add(run);
                }
            }
        }
        Ok(found)
    }

    /// The namespace and run of each pod that has this name or app id.
    async fn runs_of_pods(&self, api: &Api) -> BTreeSet<(Box<str>, Box<str>)> {
        let mut runs = BTreeSet::new();
        let by_id = self.only.is_none().then(|| ListParams::default().labels(&format!("{APP_ID_LABEL}={}", self.text)));
        for filter in [by_name(&self.text)].into_iter().chain(by_id).filter(|_| self.fits_a_selector()) {
            let pods = api.list_meta(Kind::Pod, &self.namespace, filter).await.unwrap_or_default();
            runs.extend(pods.iter().filter_map(|pod| Some((pod.namespace.clone(), pod.run_label()?.into()))));
        }
        runs
    }
}

fn by_name(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

fn readable(run: Read<StoredRun>) -> anyhow::Result<SparkRun> {
    run.map(|StoredRun(run)| run).map_err(|unreadable| anyhow!(unreadable.describe(Kind::SparkRun)))
}

/// The run, or a warning that it cannot be read.
pub fn or_warn(run: Read<StoredRun>) -> Option<SparkRun> {
    readable(run).inspect_err(|error| eprintln!("warning: {error}")).ok()
}

/// The result of a list of runs, with an error that says what to do.
pub fn listed<T>(result: Result<T, ApiError>, namespace: &str) -> anyhow::Result<T> {
    match result {
        Err(error) if error.is_not_found() => {
            bail!("Sparkwarden is not installed in this cluster; `sparkwarden scan` works without it")
        }
        other => other.needs("list", "sparkruns", namespace),
    }
}

pub async fn for_each_run(api: &Api, namespace: &str, mut visit: impl FnMut(SparkRun)) -> anyhow::Result<()> {
    let query = Query::labelled(Kind::SparkRun, namespace, "");
    listed(api.for_each(&query, |run| or_warn(run).into_iter().for_each(&mut visit)).await, namespace)
}

/// The run of that name. It is a list, because to a `get` a CRD that is not served yet looks like a run that is gone.
pub async fn fetch_run(api: &Api, namespace: &str, name: &str) -> anyhow::Result<Option<SparkRun>> {
    let (query, mut found) = (Query::new(Kind::SparkRun, namespace, by_name(name)), None);
    listed(api.for_each(&query, |run| found = Some(run)).await, namespace)?;
    found.map(readable).transpose()
}

/// That same run as it is now.
pub async fn refresh(api: &Api, run: &SparkRun) -> anyhow::Result<Option<SparkRun>> {
    Ok(fetch_run(api, run.namespace(), run.name()).await?.filter(|now| now.metadata.uid == run.metadata.uid))
}
