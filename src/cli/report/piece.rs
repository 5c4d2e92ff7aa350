//! One run's usage in one period, from a line or from a record, and the group that it belongs to. Pure.

use std::{borrow::Cow, str::FromStr};

use crate::{
    api::{
        efficiency::Advice,
        keys,
        run::{Phase, SparkRun},
        time::UnixSeconds,
        usage::Period,
    },
    cli::list::user_of,
    settings::label_key,
};

pub const NO_VALUE: &str = "(none)";

#[derive(Clone, Debug)]
pub enum By {
    Namespace,
    Job,
    User,
    Submitter,
    Label(String),
}

impl FromStr for By {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text {
            "namespace" => Self::Namespace,
            "job" => Self::Job,
            "user" => Self::User,
            "submitter" => Self::Submitter,
            _ => Self::Label(label_key(text.strip_prefix("label:").unwrap_or(text))?),
        })
    }
}

impl By {
    pub fn name(&self) -> &str {
        match self {
            Self::Namespace => "namespace",
            Self::Job => "job",
            Self::User => "user",
            Self::Submitter => "submitter",
            Self::Label(key) => key,
        }
    }
}

pub struct Piece<'a> {
    pub uid: &'a str,
    pub namespace: &'a str,
    pub app_name: Option<&'a str>,
    pub submitter: &'a str,
    pub launcher: &'a str,
    pub unverified_user: Option<&'a str>,
    pub label: &'a dyn Fn(&str) -> Option<&'a str>,
    pub created: UnixSeconds,
    pub period: Period,
    pub extent: Extent,
    /// With the run's last piece.
    pub outcome: Option<Phase>,
    pub is_prorated: bool,
    pub idle_percent: Option<u32>,
    pub waste_percent: Option<u32>,
    pub advice: &'a [Advice],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// The run has no other piece.
    Only,
    OneOfSeveral,
    /// From a release that wrote no periods. It has the run's total, and so includes any other piece.
    Total,
}

impl Piece<'_> {
    pub fn job(&self) -> String {
        let job = (self.label)(keys::JOB);
        format!("{}/{}", self.namespace, job.or(self.app_name).unwrap_or(NO_VALUE))
    }

    pub fn group(&self, by: &By) -> Cow<'_, str> {
        match by {
            By::Namespace => self.namespace.into(),
            By::Job => self.job().into(),
            By::User => user_of(self.launcher, self.submitter, self.unverified_user).into(),
            By::Submitter => self.submitter.into(),
            By::Label(key) => (self.label)(key).filter(|value| !value.is_empty()).unwrap_or(NO_VALUE).into(),
        }
    }
}

/// A record knows what its run had used at the last midnight, and what it has used in all.
pub fn of_record(run: &SparkRun, now: UnixSeconds, mut visit: impl FnMut(Piece)) {
    let Some(status) = run.status.as_ref().filter(|_| run.is_claimed()) else { return };
    let last = run.open_period(status, status.finish_time.unwrap_or(now), status.used_by(now));
    let billed = status.ledger.billed.as_ref();
    let earlier = billed.map(|billed| Period { from: run.created(), to: billed.until, used: billed.used.clone() });
    let efficiency = status.efficiency.as_deref();
    let outcome = status.phase.filter(|phase| phase.is_final());
    for (period, outcome) in earlier.map(|period| (period, None)).into_iter().chain([(last, outcome)]) {
        visit(Piece {
            uid: run.metadata.uid.as_deref().unwrap_or_default(),
            namespace: run.namespace(),
            app_name: run.spec.app_name.as_deref(),
            submitter: &run.spec.submitter,
            launcher: &run.spec.launcher,
            unverified_user: run.spec.unverified_user.as_deref(),
            label: &|key| crate::cli::find::label(run, key),
            created: run.created(),
            period,
            extent: if billed.is_some() { Extent::OneOfSeveral } else { Extent::Only },
            outcome,
            is_prorated: false,
            idle_percent: efficiency.and_then(|it| it.idle_percent),
            waste_percent: efficiency.and_then(|it| it.waste_percent),
            advice: &status.advice,
        });
    }
}
