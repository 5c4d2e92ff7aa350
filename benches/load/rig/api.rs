//! An HTTP client that does as little as it can, so that its own time hides nothing.

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, AsyncReadExt};
use serde_json::Value;

pub const MERGE: &str = "application/merge-patch+json";
pub const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Api(kube::Client);

/// The path of the collection that holds a kind. An empty `namespace` means all, or a kind that has none.
pub fn collection(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    let within = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    let plural = kind.strip_suffix('y').map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies"));
    format!("/{root}/{api_version}/{within}{}", plural.to_lowercase())
}

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

impl Api {
    pub fn new(url: &str, ca: Option<Vec<Vec<u8>>>, token: Option<&str>) -> Result<Self> {
        let mut config = kube::Config::new(url.parse()?);
        // With no roots at all, kube would load the machine's for every client.
        config.root_cert = Some(ca.unwrap_or_default());
        (config.auth_info.token, config.default_retry) = (token.map(Into::into), false);
        Ok(Self(config.try_into()?))
    }

    pub async fn send(&self, method: &str, path: &str, content_type: &str, body: String) -> Result<String> {
        self.exchange(method, path, [content_type, JSON], body).await
    }

    async fn exchange(
        &self,
        method: &str,
        path: &str,
        [content_type, accept]: [&str; 2],
        body: String,
    ) -> Result<String> {
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let request = request.header("accept", accept).body(body.into_bytes())?;
        self.0.request_text(request).await.with_context(|| format!("{method} {path}"))
    }

    pub async fn get_text(&self, path: &str) -> Result<String> {
        self.send("GET", path, JSON, String::new()).await
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.get_text(path).await?)?)
    }

    pub async fn items(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path).await?["items"].take())?)
    }

    pub async fn post(&self, path: &str, object: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.send("POST", path, JSON, object.to_string()).await?)?)
    }

    pub async fn create(&self, object: &Value) -> Result<Value> {
        let [version, kind, namespace] = ["/apiVersion", "/kind", "/metadata/namespace"].map(|at| text(object, at));
        self.post(&collection(version, kind, namespace), object).await
    }

    pub async fn patch(&self, path: &str, content_type: &str, patch: String) -> Result<()> {
        self.exchange("PATCH", path, [content_type, METADATA], patch).await.map(drop)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.exchange("DELETE", path, [JSON, METADATA], String::new()).await.map(drop)
    }

    /// Reads a whole list in pages, and drops it unparsed. `path` has a query. Returns the number of bytes.
    pub async fn drain(&self, path: &str, page: usize) -> Result<usize> {
        let (mut bytes, mut token) = (0, String::new());
        loop {
            let request = http::Request::get(format!("{path}&limit={page}&continue={token}")).body(Vec::new())?;
            let mut body = Box::pin(self.0.request_stream(request).await?);
            // A list's own metadata comes before its items.
            let mut head = Vec::new();
            bytes += (&mut body).take(2048).read_to_end(&mut head).await?;
            while let length @ 1.. = body.fill_buf().await?.len() {
                bytes += length;
                body.consume_unpin(length);
            }
            let head = String::from_utf8_lossy(&head);
            match head.split_once(r#""continue":""#).and_then(|(_, rest)| rest.split_once('"')) {
                Some((next, _)) => next.clone_into(&mut token),
                None => return Ok(bytes),
            }
        }
    }
}
