//! The process that is measured.

use std::{
    fs::{self, File},
    process::{Child, Command},
};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{
    api::Api,
    cluster::{Account, Cluster, output},
    metric, timed, until,
};

pub struct Warden {
    child: Child,
    admin: Api,
    pub seconds_to_ready: f64,
}

impl Cluster {
    /// Registers the webhook through a process of its own, so that those that are measured install nothing.
    /// Returns a client that calls the webhook directly.
    pub async fn install(&self, flags: &[&str]) -> Result<Api> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::create_dir(self.path("tls"))?;
        fs::write(self.path("tls/tls.key"), identity.signing_key.serialize_pem())?;
        fs::write(self.path("tls/tls.crt"), identity.cert.pem())?;
        fs::write(self.path("tls/ca.crt"), identity.cert.pem())?;
        let url = format!("https://127.0.0.1:{}", self.webhook_port);
        self.serve(Account::Plain, &[&["--self-install", &url], flags].concat()).await?.stop().await?;
        Api::new(&url, Some(vec![identity.cert.der().to_vec()]), None)
    }

    /// Returns once it is ready and leads.
    pub async fn serve(&self, account: Account, flags: &[&str]) -> Result<Warden> {
        let kubeconfig = json!({
            "current-context": "bench",
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "clusters": [{"name": "bench", "cluster": {"server": self.url(), "certificate-authority": self.path("cluster/pki/ca.crt")}}],
            "users": [{"name": "bench", "user": {"token": self.token_of(account).await?}}],
        });
        fs::write(self.path("kubeconfig"), kubeconfig.to_string())?;
        let [listen, admin_listen] = [self.webhook_port, self.admin_port].map(|port| format!("127.0.0.1:{port}"));
        let admin = Api::new(&format!("http://{admin_listen}"), None, None)?;
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(&self.binary).env("KUBECONFIG", self.path("kubeconfig"));
        command.args(["serve", "--listen", &listen, "--admin-listen", &admin_listen, "--shutdown-delay", "0s"]);
        command.arg("--tls-dir").arg(self.path("tls")).args(flags);
        command.stdout(File::create(self.path("audit.log"))?).stderr(File::create(self.path("serve.log"))?);

        let mut warden = Warden { child: command.spawn()?, admin, seconds_to_ready: 0.0 };
        let ready = until("Sparkwarden is ready", async || match warden.child.try_wait()? {
            Some(_) => bail!("Sparkwarden exited: {}", fs::read_to_string(self.path("serve.log"))?),
            None => Ok(warden.admin.get_text("/readyz").await.is_ok()),
        });
        warden.seconds_to_ready = timed(ready).await?;
        until("Sparkwarden leads", async || Ok(warden.metric("leader", "").await? == 1.0)).await?;
        Ok(warden)
    }
}

impl Warden {
    pub async fn metric(&self, name: &str, label: &str) -> Result<f64> {
        Ok(metric(&self.admin.get_text("/metrics").await?, &format!("sparkwarden_{name}"), label))
    }

    /// Waits until that many runs have a phase, and no work is due.
    pub async fn settle(&self, runs: usize) -> Result<()> {
        let settled =
            async || Ok(self.metric("runs", "").await? >= runs as f64 && self.metric("queue_depth", "").await? == 0.0);
        until("every run is recorded", settled).await
    }

    /// User and system time of all its threads. /proc/PID/stat would count in hundredths of a second.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let fields = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += fields.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
        Ok(nanoseconds / 1e9)
    }

    /// The most that has been resident since it started, its code included.
    pub fn peak_mebibytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("Sparkwarden has exited")?.trim().parse::<f64>()? / 1024.0)
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        output(Command::new("bash").args(["-c", &format!("kill -{name} {}", self.child.id())])).map(drop)
    }

    /// Gently, so that the next need not wait for the Lease.
    pub async fn stop(mut self) -> Result<()> {
        self.signal("TERM")?;
        until("Sparkwarden exits", async || Ok(self.child.try_wait()?.is_some())).await
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
