//! Sparkwarden's own certificates, and those from a folder. Rotation under load is in `node`.

use std::{fs, os::unix::fs::symlink};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use serde_json::{Value, json};

use crate::support::{
    assert_says,
    lab::Lab,
    objects::driver,
    plane::Plane,
    replica::{CONFIGURATIONS, Connection, decoded},
    run_of, until,
    warden::Warden,
};

fn authority(expires_in_year: i32) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "sparkwarden-ca");
    (params.is_ca, params.not_after) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), date_time_ymd(expires_in_year, 1, 1));
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn await_admission(lab: &Lab) {
    let probe = lab.here(driver("probe"));
    until("the API server calls the webhook", || lab.tenant.dry_run(&probe).unwrap(), |pod| !run_of(pod).is_empty());
}

/// Waits until every replica serves the Secret's certificate and every webhook trusts its CA, which is returned.
fn await_agreement(lab: &Lab, replicas: &[Warden], other_than: &str) -> String {
    let look = || {
        let (secret, bundles) = (lab.tls_secret(), lab.bundles());
        let [ca, leaf] = ["ca.crt", "tls.crt"].map(|key| decoded(&secret["data"][key]));
        let serves = |replica| Connection::local(replica, &ca).is_ok_and(|connection| connection.serves(&leaf));
        (ca != other_than && bundles == [ca.clone()] && replicas.iter().all(serves)).then_some(ca)
    };
    let ca = until("the replicas, the Secret and the webhooks agree", look, Option::is_some).unwrap();
    await_admission(lab);
    ca
}

#[test]
fn replicas_agree_on_one_ca_and_repair_whatever_is_done_to_it() {
    let lab = Lab::on(Plane::pooled());
    lab.kubectl(&["-n", "sparkwarden", "delete", "secret", "sparkwarden-tls", "--ignore-not-found"]).ok();
    // The short lifetime makes them look more often.
    let replicas: [Warden; 3] =
        Warden::together(&lab.plane().kubeconfig(), &["--certificate-lifetime=30s"], &lab.output);
    let first = await_agreement(&lab, &replicas, "");
    assert_eq!(lab.output.log().matches("made a CA and a certificate").count(), 1);

    let blank = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    for kind in CONFIGURATIONS {
        lab.kubectl(&["patch", kind, "sparkwarden", "--type=json", "--patch", blank]).ok();
    }
    assert_eq!(await_agreement(&lab, &replicas, ""), first);

    let store = |entries: &[(&str, &str)]| {
        let data: Value = entries.iter().map(|(key, pem)| (*key, BASE64_STANDARD.encode(pem))).collect();
        lab.admin.patch(&lab.tls_secret(), json!({"data": data}));
    };
    store(&[("tls.key", "rubbish")]);
    until("the key is replaced", || decoded(&lab.tls_secret()["data"]["tls.key"]), |key| key != "rubbish");
    assert_eq!(await_agreement(&lab, &replicas, ""), first);

    store(&[("ca.key", "rubbish")]);
    await_agreement(&lab, &replicas, &first);

    let expired = authority(2020);
    store(&[("ca.crt", &expired.pem()), ("ca.key", &expired.key().serialize_pem())]);
    let third = await_agreement(&lab, &replicas, &expired.pem());

    lab.admin.delete(&lab.tls_secret());
    await_agreement(&lab, &replicas, &third);
    drop(replicas);
    lab.admin.delete(&lab.tls_secret());
}

#[test]
fn a_folder_is_reloaded_when_the_kubelet_swaps_it_and_a_bad_pair_is_not_taken() {
    let (ca, folder) = (authority(2100), tempfile::tempdir().unwrap());
    // As in a Secret volume: the files are links into `..data`, itself a link that is replaced at one stroke.
    for file in ["tls.crt", "tls.key", "ca.crt"] {
        symlink(format!("..data/{file}"), folder.path().join(file)).unwrap();
    }
    let swap = |expires_in_year: i32, matching: bool| {
        let (mut params, key) = (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
        params.not_after = date_time_ymd(expires_in_year, 1, 1);
        let leaf = params.signed_by(&key, &ca).unwrap().pem();
        let key = if matching { key } else { KeyPair::generate().unwrap() };
        let version = folder.path().join(format!("..{expires_in_year}"));
        fs::create_dir(&version).unwrap();
        for (file, pem) in [("tls.crt", &leaf), ("tls.key", &key.serialize_pem()), ("ca.crt", &ca.pem())] {
            fs::write(version.join(file), pem).unwrap();
        }
        symlink(version, folder.path().join("..data_tmp")).unwrap();
        fs::rename(folder.path().join("..data_tmp"), folder.path().join("..data")).unwrap();
        leaf
    };
    let lab = Lab::on(Plane::pooled());
    let first = swap(2040, true);
    let warden = Warden::start(&lab.plane().kubeconfig(), &["--tls-dir", folder.path().to_str().unwrap()], &lab.output);
    let serves = |leaf: &str| Connection::local(&warden, &ca.pem()).unwrap().serves(leaf);
    assert_eq!(warden.metric("certificate_expiry_timestamp_seconds", &[]), 2_208_988_800.0);
    let mut open = Connection::local(&warden, &ca.pem()).unwrap();

    swap(2041, false);
    until("the log names the problem", || lab.output.log(), |log| log.contains("tls.crt and tls.key are not a pair"));
    assert!(serves(&first));

    let second = swap(2042, true);
    until("the new certificate is served", || serves(&second), |served| *served);
    assert_says(&open.ask().unwrap(), "HTTP/1.1 404");
    await_admission(&lab);

    swap(2021, true);
    until("it is unready", || warden.admin("/readyz"), |answer| answer.ends_with("the certificate has expired\n"));
}
