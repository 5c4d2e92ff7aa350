//! Runs `SparkApplication` resources: each becomes a driver pod and its belongings, with no JVM.

mod application;
mod attempt;
mod belongings;
mod cache;
mod changes;
mod controller;
mod events;
mod launch;
mod marks;
mod metrics;
mod plan;
mod reconcile;
mod stored;
#[cfg(test)]
mod tests;
mod time_to_live;
mod turn;
mod upkeep;

use clap::{ArgAction, builder::BoolishValueParser};

use crate::{
    api::{duration::HumanDuration, operator::OperatorKinds},
    runtime::blocking::Blocking,
    settings::Scope,
    text::namespace_name,
};
pub use application::Application;
pub use belongings::why_not_made;
pub use controller::{Applications, RIGHTS_TO_SUBMIT};
pub use stored::Stored;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "SparkApplications")]
pub struct Flags {
    /// Run SparkApplication resources, in place of the Kubeflow operator
    #[arg(long, env = "SPARKWARDEN_SPARK_APPLICATIONS", action = ArgAction::SetTrue, value_parser = BoolishValueParser::new())]
    pub spark_applications: bool,
    /// Run ScheduledSparkApplication resources too; those that are stored already start at their next due time
    #[arg(long, env = "SPARKWARDEN_SCHEDULED_APPLICATIONS", action = ArgAction::SetTrue, value_parser = BoolishValueParser::new())]
    pub scheduled_applications: bool,
    /// Run SparkConnect resources, in place of the Kubeflow operator
    #[arg(long, env = "SPARKWARDEN_SPARK_CONNECT", action = ArgAction::SetTrue, value_parser = BoolishValueParser::new())]
    pub spark_connect: bool,
    /// Run them in these namespaces only, and leave the rest to another operator
    #[arg(long, env = "SPARKWARDEN_APPLICATION_NAMESPACES", value_name = "NAME,...", value_delimiter = ',', value_parser = namespace_name)]
    pub application_namespaces: Vec<String>,
    /// The labels of an application that its metrics carry; `namespace` stands for its namespace
    #[arg(long, env = "SPARKWARDEN_APPLICATION_METRIC_LABELS", value_name = "LABEL,...", value_delimiter = ',', default_value = "app_type", value_parser = label_key)]
    pub application_metric_labels: Vec<String>,
    /// Delete a finished SparkApplication this long after its end, unless it has timeToLiveSeconds; off unless set above 0
    #[arg(long, env = "SPARKWARDEN_DEFAULT_TTL", value_name = "TIME")]
    pub default_ttl: Option<HumanDuration>,
    #[command(flatten)]
    pub options: crate::manifest::Options,
}

impl Flags {
    pub fn kinds(&self) -> OperatorKinds {
        OperatorKinds {
            applications: self.spark_applications,
            schedules: self.scheduled_applications,
            connect: self.spark_connect,
        }
    }
}

fn label_key(key: &str) -> Result<String, &'static str> {
    crate::policy::check_label_key(key).map(|()| key.to_owned())
}

/// What the webhook and the controllers of the Kubeflow operator's kinds all need to know.
pub struct Setup {
    pub kinds: OperatorKinds,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub options: crate::manifest::Options,
    pub metric_labels: Vec<String>,
    pub default_ttl: Option<HumanDuration>,
    /// Who the API server takes us for.
    pub own_user: String,
    /// Where all work on a spec runs.
    pub blocking: Blocking,
}

impl Setup {
    pub fn new(flags: &Flags, own_user: String) -> Self {
        Self {
            kinds: flags.kinds(),
            namespaces: flags.application_namespaces.clone(),
            options: flags.options.clone(),
            metric_labels: flags.application_metric_labels.clone(),
            default_ttl: flags.default_ttl,
            own_user,
            blocking: Default::default(),
        }
    }

    pub fn lists(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|name| name == namespace)
    }

    pub fn serves(&self, namespace: &str, scope: Scope) -> bool {
        scope != Scope::Ignored && self.lists(namespace)
    }
}
