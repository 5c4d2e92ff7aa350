//! The real binary, serving on free loopback ports.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command},
};

use serde_json::Value;

use super::{BINARY, until};

pub struct Warden {
    pub(super) child: Child,
    pub port: u16,
    admin_port: u16,
}

/// What all of a test's Sparkwarden processes have written, one after another.
pub struct Output(tempfile::TempDir);

impl Output {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn append(&self, name: &str) -> File {
        File::options().create(true).append(true).open(self.path(name)).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn audit_text(&self) -> String {
        fs::read_to_string(self.path("audit")).unwrap_or_default()
    }

    pub fn audit(&self) -> Vec<Value> {
        self.audit_text()
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Warden {
    /// Returns once it is ready.
    pub fn start(kubeconfig: &Path, flags: &[&str], output: &Output) -> Self {
        // Another test can take a port between our finding it and the binary's binding it.
        for _ in 0..3 {
            let (port, admin_port) = (free_port(), free_port());
            let child = Command::new(BINARY)
                .env("KUBECONFIG", kubeconfig)
                .args(["serve", "--self-install", &format!("https://127.0.0.1:{port}")])
                .args(["--listen", &format!("127.0.0.1:{port}"), "--admin-listen", &format!("127.0.0.1:{admin_port}")])
                .args(flags)
                .stdout(output.append("audit"))
                .stderr(output.append("log"))
                .spawn();
            let mut warden = Self { child: child.unwrap(), port, admin_port };
            let look = || (warden.child.try_wait().unwrap().is_some(), warden.admin("/readyz"));
            if let (false, _) =
                until("Sparkwarden is ready", look, |(exited, answer)| *exited || answer.starts_with("HTTP/1.0 200"))
            {
                return warden;
            }
            assert!(output.log().lines().last().is_some_and(|line| line.contains("in use")), "{}", output.log());
        }
        panic!("found no free ports");
    }

    /// The whole HTTP response; empty if nothing listens.
    pub fn admin(&self, path: &str) -> String {
        let mut answer = String::new();
        if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.admin_port)) {
            let _ = write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer));
        }
        answer
    }

    /// The sum of the series of `sparkwarden_<name>` whose labels include all of `labels`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let (all, name) = (self.admin("/metrics"), format!("sparkwarden_{name}"));
        let series =
            all.lines().filter_map(|line| line.strip_prefix(&name)).filter(|rest| rest.starts_with([' ', '{']));
        let chosen = series.filter(|rest| labels.iter().all(|label| rest.contains(label)));
        chosen.map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

/// SIGKILL, so that every restart in a test is a crash.
impl Drop for Warden {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
