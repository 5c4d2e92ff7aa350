//! Where a policy violation goes, in every mode: the audit stream, a metric, and the run's status.

use super::{
    Telemetry,
    note::{Note, Topic},
};
use crate::{
    api::{
        meta::Kind,
        moment::Moment,
        policy::Mode,
        run::{Condition, RecordedViolation, RunStatus, SparkRun},
    },
    policy::Violation,
    text::clip,
};

const RECORDED: usize = 5;

pub struct Offender<'a> {
    /// `driver`, `executor` or `settings`.
    pub what: &'static str,
    pub kind: Kind,
    pub name: &'a str,
}

impl Telemetry {
    pub fn violated(&self, run: &SparkRun, offender: &Offender, violations: &[Violation]) {
        for violation in violations {
            self.metrics.violation(violation);
            let note = Note::new(Topic::Violation, violation.to_string())
                .about(offender.kind, offender.name)
                .because(violation.rule.as_str());
            self.say(
                run,
                &note.with("policy", &violation.policy).with("rule", violation.rule).with("mode", violation.mode),
            );
        }
    }
}

impl Offender<'_> {
    /// Only the first violation of a rule by each kind of offender is kept, so a thousand executors cost one write.
    pub fn record(&self, status: &mut RunStatus, violations: &[Violation]) {
        let before = status.violations.len();
        for violation in violations {
            let (policy, rule) = (violation.policy.as_str(), violation.rule.as_str());
            let known =
                |old: &RecordedViolation| (&*old.policy, &*old.rule, &*old.subject) == (policy, rule, self.what);
            if status.violations.len() < RECORDED && !status.violations.iter().any(known) {
                status.violations.push(RecordedViolation {
                    policy: policy.to_owned(),
                    rule: rule.to_owned(),
                    mode: violation.mode,
                    subject: self.what.to_owned(),
                    message: clip(&format!("{}; {}; {}", violation.found, violation.limit, violation.fix), 400),
                });
            }
        }
        if status.violations.len() > before {
            let worst = [Mode::Enforce, Mode::Warn]
                .into_iter()
                .find(|mode| status.violations.iter().any(|it| it.mode == *mode));
            let lines: Vec<String> = status
                .violations
                .iter()
                .map(|it| format!("policy {}, {}: {}", it.policy, it.rule, it.message))
                .collect();
            let reason = format!("{:?}", worst.unwrap_or(Mode::Audit));
            status.set_condition(Condition::new(
                Condition::POLICY_VIOLATED,
                true,
                reason,
                &lines.join(". "),
                Moment::now(),
            ));
        }
    }
}
