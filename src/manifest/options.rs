//! What the administrator has chosen for applications. The doc comments here are the flags' help.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::IngressTLS;
use serde_json::{Value, json};

use super::{
    ingress_rules::{HostPattern, KeyPattern},
    names::is_dns_name,
};
use crate::{api::meta::Kind, policy::check_label_key};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Give each SparkApplication's UI an Ingress at this URL, in which {{$appName}}, {{$appNamespace}} and {{$appId}} are filled in
    #[arg(long, env = "SPARKWARDEN_INGRESS_URL_FORMAT", value_name = "URL", value_parser = UrlFormat::parse)]
    pub ingress_url_format: Option<UrlFormat>,
    /// The class of those Ingresses [default: the cluster's]
    #[arg(long, env = "SPARKWARDEN_INGRESS_CLASS", value_name = "NAME", value_parser = class_name)]
    pub ingress_class: Option<String>,
    /// The TLS settings of an Ingress whose SparkApplication gives none, as a JSON list
    #[arg(long, env = "SPARKWARDEN_INGRESS_TLS", value_name = "JSON", value_parser = tls)]
    pub ingress_tls: Option<Value>,
    /// The annotations of an Ingress whose SparkApplication gives none, as a JSON object
    #[arg(long, env = "SPARKWARDEN_INGRESS_ANNOTATIONS", value_name = "JSON", value_parser = annotations)]
    pub ingress_annotations: Option<Value>,
    /// The only annotations that a SparkApplication may put on its Ingress; a final * matches any ending, but not a key that is refused by default [default: all that add no configuration to the proxy]
    #[arg(long, env = "SPARKWARDEN_INGRESS_ALLOW_ANNOTATIONS", value_name = "KEY,...", value_delimiter = ',', value_parser = KeyPattern::parse)]
    pub ingress_allow_annotations: Vec<KeyPattern>,
    /// The hosts, besides its own, that a SparkApplication may name in ingressTLS, an annotation or driverIngressOptions, such as *.{{$appNamespace}}.example.com
    #[arg(long, env = "SPARKWARDEN_INGRESS_ALLOW_HOSTS", value_name = "PATTERN,...", value_delimiter = ',', value_parser = HostPattern::parse)]
    pub ingress_allow_hosts: Vec<HostPattern>,
    /// The types that a SparkApplication may choose for its Services, separated by commas; ClusterIP is always allowed
    #[arg(long, env = "SPARKWARDEN_UI_SERVICE_TYPES", value_name = "TYPES", value_delimiter = ',')]
    #[arg(default_value = "ClusterIP", value_parser = SERVICE_TYPES)]
    pub ui_service_types: Vec<String>,
    /// More values of batchScheduler that get a pod group of scheduler-plugins, besides kube-scheduler and any name with scheduler-plugins in it
    #[arg(long, env = "SPARKWARDEN_KUBE_SCHEDULER_NAMES", value_name = "NAME,...", value_delimiter = ',')]
    pub kube_scheduler_names: Vec<String>,
    /// The group could not be made, and a pod that named it would never be scheduled.
    #[arg(skip)]
    pub leaves_out_pod_group: bool,
}

impl Options {
    pub fn pod_group_kind(&self, scheduler: &str) -> Option<Kind> {
        let has_plugins = scheduler == "kube-scheduler"
            || scheduler.contains("scheduler-plugins")
            || self.kube_scheduler_names.iter().any(|name| name == scheduler);
        if scheduler == "volcano" { Some(Kind::VolcanoPodGroup) } else { has_plugins.then_some(Kind::PodGroup) }
    }
}

const URL_BYTES: usize = 1024;
pub const SERVICE_TYPES: [&str; 3] = ["ClusterIP", "NodePort", "LoadBalancer"];

#[derive(Clone, Debug)]
pub struct UrlFormat(String);

pub struct Url {
    pub whole: String,
    pub host: String,
    /// Empty, or with a slash at its start and none at its end.
    pub path: String,
}

impl UrlFormat {
    /// The administrator's, which all applications share.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let format = Self::of_one_application(text)?;
        if !format.0.contains("{{$appName}}") && !format.0.contains("{{$appId}}") {
            return Err("every application would get the same URL; put {{$appName}} or {{$appId}} in it");
        }
        Ok(format)
    }

    pub fn of_one_application(text: &str) -> Result<Self, &'static str> {
        if text.len() > URL_BYTES {
            return Err("a URL can have at most 1024 bytes");
        }
        // The Kubeflow operator allows blanks inside the braces, and a URL has them nowhere else.
        let text: String = text.split_whitespace().collect();
        let format = Self(if text.contains("://") { text } else { format!("http://{text}") });
        let sample = format.fill("a", "b", "c");
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~".contains(c);
        let is_web = format.0.starts_with("http://") || format.0.starts_with("https://");
        if !is_web || !is_dns_name(&sample.host) || !sample.path.chars().all(is_plain) {
            return Err("expected a URL such as https://spark.example.com/{{$appNamespace}}/{{$appName}}");
        }
        Ok(format)
    }

    pub fn fill(&self, name: &str, namespace: &str, app_id: &str) -> Url {
        let whole =
            self.0.replace("{{$appName}}", name).replace("{{$appNamespace}}", namespace).replace("{{$appId}}", app_id);
        let rest = whole.split_once("://").map_or("", |(_, rest)| rest);
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let without_port = authority.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let host = without_port.map_or(authority, |(host, _)| host).to_owned();
        Url { host, path: path.trim_end_matches('/').to_owned(), whole }
    }
}

fn class_name(name: &str) -> Result<String, &'static str> {
    is_dns_name(name).then(|| name.to_owned()).ok_or("expected the name of an IngressClass")
}

fn tls(text: &str) -> Result<Value, &'static str> {
    const EXPECTED: &str = r#"expected JSON such as [{"hosts": ["spark.example.com"], "secretName": "tls"}]"#;
    let given: Value = serde_json::from_str(text).map_err(|_| EXPECTED)?;
    let known = serde_json::from_value::<Vec<IngressTLS>>(given.clone()).map_err(|_| EXPECTED)?;
    // A misspelt field would be dropped, and the Ingress served without its certificate.
    Some(given).filter(|given| *given == json!(known)).ok_or(EXPECTED)
}

fn annotations(text: &str) -> Result<Value, &'static str> {
    const EXPECTED: &str =
        r#"expected JSON such as {"cert-manager.io/cluster-issuer": "ours"}, with annotations' names"#;
    let given: BTreeMap<String, String> = serde_json::from_str(text).map_err(|_| EXPECTED)?;
    let is_named = |key: &String| check_label_key(&key.to_ascii_lowercase()).is_ok();
    given.keys().all(is_named).then(|| json!(given)).ok_or(EXPECTED)
}
