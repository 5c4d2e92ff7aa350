//! What `--self-install` applies: the namespace, the CRDs and the webhook configuration.

use std::{fmt::Debug, str::FromStr, time::Duration};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{
    api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Namespace},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::wait::{Condition, conditions::is_crd_established},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    api::{Api, FIELD_MANAGER, timed},
    cache::Cache,
};
use crate::{
    api::{
        keys,
        meta::{Kind, Object, STAND_IN_ANNOTATIONS},
    },
    settings::{Reach, Scope},
    spark::role::ROLE_LABEL,
};

pub const CONFIGURATION_NAME: &str = "sparkwarden";
/// Spark gives up on its own request after 10 s.
const TIMEOUT_SECONDS: u32 = 3;
const POLL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(10);

/// Where the API server finds a webhook that runs outside the cluster.
#[derive(Clone, Debug)]
pub struct WebhookUrl {
    base: String,
    pub host: String,
}

impl FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected https://HOST:PORT, the address at which the API server reaches --listen";
        let uri: actix_web::http::Uri = url.parse().map_err(|_| EXPECTED)?;
        let plain =
            uri.scheme_str() == Some("https") && matches!(uri.path(), "" | "/") && !url.contains(['?', '#', '@']);
        let host = uri.host().filter(|_| plain).ok_or(EXPECTED)?;
        Ok(Self { base: url.trim_end_matches('/').to_owned(), host: host.trim_matches(['[', ']']).to_owned() })
    }
}

fn mutating_configuration(url: &WebhookUrl, ca_pem: Option<&str>, reach: &Reach) -> Value {
    let webhook = |resource: &str, roles: &[&str], conditions: Value| {
        json!({
            "name": format!("{resource}.mutate.sparkwarden.io"),
            "clientConfig": {"url": format!("{}/mutate", url.base), "caBundle": BASE64_STANDARD.encode(ca_pem.unwrap_or_default())},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "scope": "Namespaced"}],
            "namespaceSelector": {"matchExpressions": [
                {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": reach.excluded()},
                {"key": keys::IGNORE, "operator": "NotIn", "values": ["true"]},
            ]},
            "objectSelector": {"matchExpressions": [{"key": ROLE_LABEL, "operator": "In", "values": roles}]},
            "matchConditions": conditions,
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Ignore",
            "sideEffects": "NoneOnDryRun",
            "reinvocationPolicy": "Never",
            "timeoutSeconds": TIMEOUT_SECONDS,
        })
    };
    let no_stand_in = format!(
        "!has(object.metadata.annotations) || !{}.exists(key, key in object.metadata.annotations && object.metadata.annotations[key] != 'false')",
        json!(STAND_IN_ANNOTATIONS)
    );
    json!({"webhooks": [
        webhook("pods", &["driver", "executor"], json!([{"name": "not-a-mirror-or-placeholder", "expression": no_stand_in}])),
        webhook("configmaps", &["executor"], json!([])),
    ]})
}

async fn apply<K>(api: &Api, name: &str, object: impl Serialize) -> anyhow::Result<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let mut object = serde_json::to_value(object)?;
    (object["apiVersion"], object["kind"]) = (json!(K::api_version(&())), json!(K::kind(&())));
    object["metadata"]["name"] = json!(name);
    let (objects, params) = (kube::Api::<K>::all(api.client()), PatchParams::apply(FIELD_MANAGER).force());
    timed(objects.patch(name, &params, &Patch::Apply(object)))
        .await
        .with_context(|| format!("cannot apply the {} {name}", K::kind(&())))
}

pub async fn install_resources(api: &Api, reach: &Reach) -> anyhow::Result<()> {
    apply::<Namespace>(api, &reach.own_namespace, json!({})).await?;
    for crd in crate::api::crds() {
        let name = crd.name_any();
        let established = async {
            while !is_crd_established()
                .matches_object(Some(&apply::<CustomResourceDefinition>(api, &name, &crd).await?))
            {
                tokio::time::sleep(POLL).await;
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(PATIENCE, established)
            .await
            .with_context(|| format!("the CRD {name} was not established"))??;
    }
    Ok(())
}

/// Registers the webhook, and waits until the API server calls it.
pub async fn install_webhooks(cache: &Cache, url: &WebhookUrl, ca_pem: Option<&str>) -> anyhow::Result<()> {
    let configuration = mutating_configuration(url, ca_pem, &cache.reach);
    apply::<MutatingWebhookConfiguration>(&cache.api, CONFIGURATION_NAME, configuration).await?;
    if tokio::time::timeout(PATIENCE, first_call(cache)).await.is_err() {
        tracing::warn!("the API server is not calling {}; check that it can reach --listen at that address", url.base);
    }
    Ok(())
}

/// Sends dry runs, which write nothing, until one comes back with our label.
async fn first_call(cache: &Cache) {
    let probe = json!({"metadata": {"name": "sparkwarden-probe", "labels": {ROLE_LABEL: "executor"}}});
    let namespaces: Vec<_> = cache.read(|store| store.namespaces().filter_map(|name| store.namespace(name)).collect());
    let in_reach = namespaces.iter().filter(|meta| {
        meta.deletion.is_none() && cache.reach.scope(&meta.name, &meta.labels, &cache.settings) != Scope::Ignored
    });
    let Some(namespace) = in_reach.min_by_key(|meta| &*meta.name != "default") else { return };
    loop {
        match cache.api.create::<Object>(Kind::ConfigMap, &namespace.name, &probe, true).await {
            Ok(answer) if answer.metadata.run_label().is_none() => tokio::time::sleep(POLL).await,
            Ok(_) => return,
            Err(error) => return tracing::warn!(%error, "cannot check that the API server calls the webhook"),
        }
    }
}
