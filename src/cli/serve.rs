//! `sparkwarden serve`: starts each part, and ends the process if any of them stops.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, bail};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    admission::{self, Webhook},
    cluster::{
        cache::Cache,
        certificate::Identity,
        connect::Target,
        registration::{self, WebhookUrl},
        rights,
        store::Store,
        watch,
    },
    settings::{Reach, Settings},
    telemetry::{
        Telemetry,
        admin::{self, Admin},
    },
    tracker::shell::Tracker,
};

#[derive(clap::Args)]
pub struct Args {
    /// Where the webhook listens, with TLS
    #[arg(long, env = "SPARKWARDEN_LISTEN", value_name = "ADDRESS", default_value = "0.0.0.0:9443")]
    listen: SocketAddr,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, env = "SPARKWARDEN_ADMIN_LISTEN", value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    admin_listen: SocketAddr,
    /// Sparkwarden's own namespace, whose pods it leaves alone
    #[arg(long, env = "SPARKWARDEN_NAMESPACE", value_name = "NAME", default_value = "sparkwarden")]
    namespace: String,
    /// Outside a cluster: first apply the namespace, the CRDs and webhook configurations that point at this URL
    #[arg(long, env = "SPARKWARDEN_SELF_INSTALL", value_name = "URL")]
    self_install: Option<WebhookUrl>,
    /// A folder with tls.crt, tls.key and optionally ca.crt, in place of a certificate of Sparkwarden's own
    #[arg(long, env = "SPARKWARDEN_TLS_DIR", value_name = "FOLDER")]
    tls_dir: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// How many objects --clean-backlog deletes in a second, at most
    #[arg(long, env = "SPARKWARDEN_BACKLOG_RATE", value_name = "COUNT", default_value = "20", value_parser = clap::value_parser!(u32).range(1..=1000))]
    backlog_rate: u32,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (listener, admin_listener) = (bind(args.listen, "--listen")?, bind(args.admin_listen, "--admin-listen")?);
    let api = args.target.connect().await?;
    let to_install = if args.self_install.is_some() { rights::TO_INSTALL } else { &[] };
    rights::require(&api, &[rights::TO_SERVE, to_install].concat()).await?;
    let identity = match (&args.tls_dir, &args.self_install) {
        (Some(folder), _) => Identity::load(folder)?,
        (None, Some(url)) => Identity::generate(&url.host)?,
        (None, None) => bail!("the webhook has no certificate; pass --self-install URL or --tls-dir FOLDER"),
    };
    let reach = Reach { own_namespace: args.namespace };
    if args.self_install.is_some() {
        registration::install_resources(&api, &reach).await?;
    }

    let cache = Arc::new(Cache::new(api.clone(), args.settings, reach));
    let (telemetry, posting_events) = Telemetry::new(api);
    let telemetry = Arc::new(telemetry);
    let tracker = Arc::new(Tracker::new(Arc::clone(&cache), Arc::clone(&telemetry), args.backlog_rate));
    let (webhook, writing_notices) = Webhook::new(Arc::clone(&cache), Arc::clone(&telemetry));
    let admin = Arc::new(Admin { ready: false.into(), telemetry, tracker: Arc::clone(&tracker) });
    let admin_server = admin::serve(Arc::clone(&admin), admin_listener)?;
    let webhook_server = admission::server::serve(webhook, listener, identity.server)?;

    let become_ready = async {
        while !cache.read(Store::has_loaded_once) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        if let Some(url) = &args.self_install {
            registration::install_webhooks(&cache, url, identity.ca_pem.as_deref()).await?;
        }
        admin.ready.store(true, Ordering::Relaxed);
        tracing::info!(webhook = %args.listen, admin = %args.admin_listen, "ready");
        std::future::pending().await
    };
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stopped = tokio::select! {
        _ = terminate.recv() => return Ok(ExitCode::SUCCESS),
        _ = interrupt.recv() => return Ok(ExitCode::SUCCESS),
        failed = become_ready => return failed,
        () = watch::fill(&cache) => "a watch",
        () = tracker.run() => "the controller",
        () = posting_events => "the Event writer",
        () = writing_notices => "the notice writer",
        result = webhook_server => result.context("the webhook server failed").map(|()| "the webhook server")?,
        result = admin_server => result.context("the admin server failed").map(|()| "the admin server")?,
    };
    bail!("{stopped} stopped unexpectedly")
}

fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).or_else(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            bail!("port {} is in use; stop what listens on {address}, or choose another with {flag}", address.port())
        }
        _ => bail!("cannot listen on {address}: {error}; choose another address with {flag}"),
    })
}
