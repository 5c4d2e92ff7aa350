//! Which of a pod's ports has this run's UI.

use anyhow::bail;
use futures::future::try_join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, duplex},
    time::timeout,
};

use crate::{
    api::{
        meta::Meta,
        run::{Mode, SparkRun},
    },
    cli::{find::full_name, pods::SparkPod, rights::Needs},
    k8s::client::Api,
    spark::ui::{DEFAULT_PORT, PORT_RETRIES, REST_TIMEOUT},
};

const LONGEST_ANSWER: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    Closed,
    ThisRun,
    AnotherRun,
    /// Something listens and does not say what it is, as a UI behind a login or with TLS does.
    Unclear,
}

/// A driver pod declares the port. A host pod does not, and may hold several drivers, so there the app id decides.
pub async fn find(api: &Api, run: &SparkRun, driver: &SparkPod, chosen: Option<u16>) -> anyhow::Result<u16> {
    let (pod, first) = (&driver.pod.meta, chosen.or(driver.ui_port).unwrap_or(DEFAULT_PORT));
    let is_known = chosen.is_some() || run.spec.mode == Mode::Cluster;
    let last = if is_known { first } else { first.saturating_add(PORT_RETRIES) };
    let asked = (first..=last).map(async |port| anyhow::Ok((port, ask(api, pod, port, run).await?)));
    if let Some(port) = choose(&try_join_all(asked).await?, is_known) {
        return Ok(port);
    }
    let ports = if is_known { format!("port {first}") } else { format!("ports {first} to {last}") };
    bail!(
        "found no UI of {} on {ports} of pod {}. It starts with the SparkContext, unless spark.ui.enabled is false. If \
         it is on another port, pass --pod-port",
        full_name(run),
        pod.name
    )
}

fn choose(answers: &[(u16, Answer)], is_known: bool) -> Option<u16> {
    let with = |wanted: Answer| answers.iter().filter(move |(_, answer)| *answer == wanted).map(|(port, _)| *port);
    let open = Vec::from_iter(with(Answer::Unclear).chain(with(Answer::AnotherRun).filter(|_| is_known)));
    with(Answer::ThisRun).next().or(open.first().copied().filter(|_| open.len() == 1))
}

async fn ask(api: &Api, pod: &Meta, port: u16, run: &SparkRun) -> anyhow::Result<Answer> {
    // A WebSocket is opened with `get`. From Kubernetes 1.35 it needs `create` as well.
    let tunnel = api.tunnel(&pod.namespace, &pod.name, port).await;
    let tunnel = tunnel.needs("get and create", "pods/portforward", &pod.namespace)?;
    let ((mut ours, theirs), mut reply) = (duplex(LONGEST_ANSWER), Vec::new());
    let exchange = async {
        let _ = ours.write_all(b"GET /api/v1/applications HTTP/1.0\r\nHost: localhost\r\n\r\n").await;
        let _ = (&mut ours).take(LONGEST_ANSWER as u64).read_to_end(&mut reply).await;
    };
    let carried = async {
        // The end of the tunnel closes `theirs`, and so ends the exchange once it has read all.
        let _ = tunnel.carry(theirs).await;
        std::future::pending().await
    };
    let answered = timeout(REST_TIMEOUT, async { tokio::select!(() = exchange => (), () = carried => ()) }).await;
    Ok(match classify(&String::from_utf8_lossy(&reply), run.spec.app_id.as_deref()) {
        Answer::Closed if answered.is_err() => Answer::Unclear,
        answer => answer,
    })
}

fn classify(reply: &str, app_id: Option<&str>) -> Answer {
    match app_id {
        _ if reply.is_empty() => Answer::Closed,
        Some(id) if reply.contains(&format!("\"{id}\"")) => Answer::ThisRun,
        Some(_) if reply.contains("\"attempts\"") => Answer::AnotherRun,
        _ => Answer::Unclear,
    }
}

#[cfg(test)]
mod tests {
    use super::{Answer::*, *};

    #[test]
    fn a_reply_is_this_runs_only_with_its_whole_app_id() {
        let reply = "HTTP/1.1 200 OK\r\n\r\n[ {\n  \"id\" : \"spark-12\",\n  \"attempts\" : [ ] } ]";
        assert_eq!(
            [Some("spark-12"), Some("spark-1"), None].map(|id| classify(reply, id)),
            [ThisRun, AnotherRun, Unclear]
        );
        assert_eq!(["", "HTTP/1.1 302 Found"].map(|reply| classify(reply, Some("spark-1"))), [Closed, Unclear]);
    }

    #[test]
    fn in_a_shared_pod_another_sessions_ui_is_never_chosen() {
        for (answers, is_known, expected) in [
            (&[AnotherRun, Unclear, ThisRun][..], false, Some(4042)),
            (&[AnotherRun, Closed], false, None),
            (&[AnotherRun, Unclear], false, Some(4041)),
            (&[Unclear, Unclear], false, None),
            (&[AnotherRun], true, Some(4040)),
            (&[Closed], true, None),
        ] {
            assert_eq!(
                choose(&Vec::from_iter((DEFAULT_PORT..).zip(answers.iter().copied())), is_known),
                expected,
                "{answers:?}"
            );
        }
    }
}
