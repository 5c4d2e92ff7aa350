//! The webhook's TLS identity: made at the start, or read from a folder.

use std::{path::Path, sync::Arc};

use anyhow::Context;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

pub struct Identity {
    pub server: ServerConfig,
    /// What the API server must trust, if it is known.
    pub ca_pem: Option<String>,
}

impl Identity {
    /// A new CA, whose key is dropped at once, and a certificate for `host`.
    pub fn generate(host: &str) -> anyhow::Result<Self> {
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "sparkwarden-ca");
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = CertificateParams::new([host.to_owned()])?;
        leaf.distinguished_name.push(DnType::CommonName, "sparkwarden");
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let leaf = leaf.signed_by(&key, &ca)?;
        Ok(Self {
            server: server_config(leaf.pem().as_bytes(), key.serialize_pem().as_bytes())?,
            ca_pem: Some(ca.pem()),
        })
    }

    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let read = |name| {
            std::fs::read(folder.join(name)).with_context(|| format!("cannot read {}", folder.join(name).display()))
        };
        let server = server_config(&read("tls.crt")?, &read("tls.key")?)
            .with_context(|| format!("cannot use --tls-dir {}", folder.display()))?;
        Ok(Self { server, ca_pem: std::fs::read_to_string(folder.join("ca.crt")).ok() })
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without a C toolchain of its own")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn server_config(chain_pem: &[u8], key_pem: &[u8]) -> anyhow::Result<ServerConfig> {
    let chain = CertificateDer::pem_slice_iter(chain_pem)
        .collect::<Result<_, _>>()
        .context("tls.crt is not a PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key_pem).context("tls.key is not a PEM private key")?;
    let builder = ServerConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions()?;
    builder.with_no_client_auth().with_single_cert(chain, key).context("tls.crt and tls.key are not a pair")
}
