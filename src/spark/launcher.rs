//! Tells launchers apart by the labels that they leave on pods.

use super::role::{APP_NAME_LABEL, KYUUBI_LABEL};
use crate::api::{
    meta::{Labels, Ref},
    run::Mode,
};

pub fn launcher(labels: &Labels, mode: Mode, host: Option<&Ref>) -> &'static str {
    let app_name = labels.get(APP_NAME_LABEL).unwrap_or_default();
    let client = mode == Mode::Client;
    let shell =
        matches!(app_name, "pyspark-shell" | "pysparkshell" | "spark-shell" | "sparkr" | "sparklyr" | "zeppelin");
    let notebook_host =
        host.is_some_and(|host| ["jupyter", "notebook", "zeppelin"].iter().any(|word| host.name.contains(word)));
    let stackable = labels.get("app.kubernetes.io/managed-by").is_some_and(|by| by.starts_with("spark.stackable.tech"));
    // Airflow comes before the operators, through which it may submit.
    let signs = [
        ("kyuubi", labels.has(KYUUBI_LABEL) || (client && app_name.starts_with("kyuubi-"))),
        ("livy", labels.has("spark-app-tag")),
        ("airflow", labels.has("dag_id") && labels.has("task_id")),
        ("kubeflow-operator", labels.has("sparkoperator.k8s.io/launched-by-spark-operator")),
        ("apache-operator", labels.has("spark.operator/spark-app-name")),
        ("stackable-operator", stackable || labels.has("stackable.tech/vendor")),
        ("notebook", labels.has("kernel_id") || (client && (shell || notebook_host))),
        ("client", client),
    ];
    signs.into_iter().find(|(_, seen)| *seen).map_or("spark-submit", |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::driver;

    #[test]
    fn each_launcher_is_known_by_its_labels() {
        let kubeflow = ("sparkoperator.k8s.io/launched-by-spark-operator", "true");
        let cases = [
            (&[][..], Mode::Cluster, "spark-submit"),
            (&[("kyuubi-unique-tag", "b1")], Mode::Cluster, "kyuubi"),
            (&[("spark-app-name", "kyuubi-user-spark-sql-ann")], Mode::Client, "kyuubi"),
            (&[("spark-app-tag", "livy-batch-1")], Mode::Cluster, "livy"),
            (&[kubeflow], Mode::Cluster, "kubeflow-operator"),
            (&[kubeflow, ("dag_id", "d"), ("task_id", "t")], Mode::Cluster, "airflow"),
            (&[("spark.operator/spark-app-name", "pi")], Mode::Cluster, "apache-operator"),
            (
                &[("app.kubernetes.io/managed-by", "spark.stackable.tech_sparkapplication")],
                Mode::Cluster,
                "stackable-operator",
            ),
            (&[("kernel_id", "k")], Mode::Cluster, "notebook"),
            (&[("spark-app-name", "pyspark-shell")], Mode::Client, "notebook"),
            (&[], Mode::Client, "client"),
        ];
        for (labels, mode, expected) in cases {
            let pod = labels.iter().fold(driver(), |pod, (key, value)| pod.label(key, value)).build();
            assert_eq!(launcher(&pod.meta.labels, mode, None), expected, "{labels:?}");
        }
        let host = Ref { name: "jupyter-ann".into(), uid: "u".into() };
        assert_eq!(launcher(&Labels::default(), Mode::Client, Some(&host)), "notebook");
    }
}
