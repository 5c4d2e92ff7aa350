//! The labels, annotations and finalizers that Sparkwarden writes or obeys.

pub const RUN: &str = "sparkwarden.io/run";
/// Both a label, made a valid value, and an annotation with the exact name.
pub const SUBMITTER: &str = "sparkwarden.io/submitter";
pub const KEEP: &str = "sparkwarden.io/keep";
pub const IGNORE: &str = "sparkwarden.io/ignore";
pub const OPT_IN: &str = "sparkwarden.io/opt-in";
pub const OBSERVE: &str = "sparkwarden.io/observe";
pub const FINALIZER: &str = "sparkwarden.io/record-outcome";
/// Kubernetes' own. On a run, it makes a delete with no propagation policy (that of the CRD) spare the job.
pub const ORPHAN_FINALIZER: &str = "orphan";
/// The submitter of an application that the webhook never saw.
pub const UNKNOWN_SUBMITTER: &str = "unknown";
