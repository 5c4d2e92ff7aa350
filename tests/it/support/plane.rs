//! Real control planes from `hack/cluster`. A test has one to itself, and hands it on clean.

use std::{
    path::PathBuf,
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use serde_json::json;

use super::{BINARY, kube::Kube, repo, run, text};

pub const NODE: &str = "played-by-hand";

static IDLE: Mutex<Vec<Plane>> = Mutex::new(Vec::new());
static STARTED: AtomicUsize = AtomicUsize::new(0);

pub struct Plane {
    pub dir: PathBuf,
    pub admin: Kube,
    reuse: Reuse,
}

#[derive(PartialEq)]
enum Reuse {
    Pooled,
    Never,
    /// The real node, which `hack/test` owns.
    Outside,
}

impl Plane {
    /// With the CRDs installed before the garbage collector starts.
    pub fn pooled() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        idle.unwrap_or_else(|| Self::start(true, Reuse::Pooled))
    }

    /// For a test that leaves it unfit for another.
    pub fn disposable(with_crds: bool) -> Self {
        Self::start(with_crds, Reuse::Never)
    }

    pub fn real_node() -> Self {
        let dir = PathBuf::from(std::env::var_os("SPARKWARDEN_TEST_NODE").expect("run this through `hack/test node`"));
        Self { admin: Kube::from_kubeconfig(&dir.join("kubeconfig")), dir, reuse: Reuse::Outside }
    }

    fn start(with_crds: bool, reuse: Reuse) -> Self {
        let pid = std::process::id().to_string();
        let dir =
            std::env::temp_dir().join(format!("sparkwarden-it-{pid}-{}", STARTED.fetch_add(1, Ordering::Relaxed)));
        let crds = tempfile::NamedTempFile::new().unwrap();
        let mut up = Command::new(repo("hack/cluster"));
        up.arg("up").arg(&dir).args(["--owner", &pid]);
        if with_crds {
            std::fs::write(&crds, run(Command::new(BINARY).args(["crds", "--spark-applications"])).ok()).unwrap();
            up.arg("--crds").arg(crds.path());
        }
        run(&mut up).ok();
        let admin = Kube::from_kubeconfig(&dir.join("kubeconfig"));
        admin.create(&json!({"kind": "Node", "metadata": {"name": NODE}}));
        Self { dir, admin, reuse }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// Sparkwarden must have been stopped.
    pub fn hand_back(self, namespaces: &[String]) {
        if self.reuse == Reuse::Never || (self.reuse == Reuse::Pooled && std::thread::panicking()) {
            run(Command::new(repo("hack/cluster")).arg("down").arg(&self.dir));
            return;
        }
        let admin = &self.admin;
        for kind in [
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
            "ValidatingAdmissionPolicyBinding",
            "SparkPolicy",
        ] {
            admin.delete_all(kind, "");
        }
        for namespace in namespaces {
            for kind in ["SparkApplication", "Deployment", "ReplicaSet", "StatefulSet", "Pod", "ConfigMap", "SparkRun"]
            {
                admin.delete_all(kind, namespace);
            }
            for pod in admin
                .list("Pod", namespace, "")
                .iter()
                .filter(|pod| !text(&pod["metadata"]["finalizers"][0]).is_empty())
            {
                let _ = admin.try_patch(pod, json!({"metadata": {"finalizers": null}}));
            }
        }
        if self.reuse == Reuse::Pooled {
            IDLE.lock().unwrap().push(self);
        }
    }
}
