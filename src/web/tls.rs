//! TLS termination with rustls.

use std::io;
use std::sync::Arc;

use rustls::client::verify_server_name;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{NamedGroup, RootCertStore, ServerConfig, version};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::config::web::{ClientAuthConfig, Curve, Pem, TlsConfig, TlsVersion};

/// Performs TLS handshakes and checks client certificates.
pub struct TlsTerminator {
    acceptor: TlsAcceptor,
    client_names: Vec<ServerName<'static>>,
}

impl TlsTerminator {
    /// The error names the invalid setting and never contains key material.
    pub fn new(tls: &TlsConfig) -> Result<Self, String> {
        let provider = Arc::new(build_crypto_provider(tls));
        let versions = [(TlsVersion::Tls13, &version::TLS13), (TlsVersion::Tls12, &version::TLS12)];
        let allowed_versions = tls.min_version..=tls.max_version;
        let versions = versions.iter().filter(|(name, _)| allowed_versions.contains(name));
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions.map(|(_, version)| *version).collect::<Vec<_>>())
            .map_err(|_| "cipher_suites and curve_preferences contain no supported combination")?;
        let builder = match &tls.client_auth {
            Some(client_auth) => {
                builder.with_client_cert_verifier(build_client_verifier(client_auth, provider)?)
            }
            None => builder.with_no_client_auth(),
        };
        let chain = parse_certificates(&tls.certificate)?;
        let key = PrivateKeyDer::from_pem_slice(tls.key.text.as_str().as_bytes())
            .map_err(|_| format!("{} contains no unencrypted PEM private key", tls.key.origin))?;
        let config = builder.with_single_cert(chain, key).map_err(|error| {
            format!("{} and {} do not match: {error}", tls.certificate.origin, tls.key.origin)
        })?;
        let client_names =
            tls.client_auth.iter().flat_map(|client_auth| &client_auth.allowed_names).map(|name| {
                ServerName::try_from(name.clone()).map_err(|_| {
                    format!("client_allowed_sans: {name:?} is not a host or an address")
                })
            });
        let client_names = client_names.collect::<Result<_, _>>()?;
        Ok(Self { acceptor: Arc::new(config).into(), client_names })
    }

    pub async fn accept_tls(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let stream = self.acceptor.accept(stream).await?;
        if self.client_names.is_empty() {
            return Ok(stream);
        }
        let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let is_allowed =
            leaf.and_then(|leaf| ParsedCertificate::try_from(leaf).ok()).is_some_and(|leaf| {
                self.client_names.iter().any(|name| verify_server_name(&leaf, name).is_ok())
            });
        if is_allowed {
            Ok(stream)
        } else {
            Err(io::Error::other("the client certificate matches no name in client_allowed_sans"))
        }
    }
}

fn build_crypto_provider(tls: &TlsConfig) -> CryptoProvider {
    let mut provider = aws_lc_rs::default_provider();
    if !tls.cipher_suites.is_empty() {
        // As in Go, the list does not restrict TLS 1.3.
        provider.cipher_suites.retain(|suite| {
            let is_listed = |name| tls.cipher_suites.iter().any(|listed_name| listed_name == name);
            suite.tls13().is_some() || suite.suite().as_str().is_some_and(is_listed)
        });
    }
    if !tls.curves.is_empty() {
        let find_group = |curve: &Curve| {
            let name = match curve {
                Curve::CurveP256 => NamedGroup::secp256r1,
                Curve::CurveP384 => NamedGroup::secp384r1,
                Curve::CurveP521 => NamedGroup::secp521r1,
                Curve::X25519 => NamedGroup::X25519,
            };
            provider.kx_groups.iter().copied().find(|group| group.name() == name)
        };
        provider.kx_groups = tls.curves.iter().filter_map(find_group).collect();
    }
    provider
}

fn build_client_verifier(
    client_auth: &ClientAuthConfig,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(parse_certificates(&client_auth.ca_certificates)?);
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    let builder = if client_auth.is_required { builder } else { builder.allow_unauthenticated() };
    builder.build().map_err(|error| format!("{}: {error}", client_auth.ca_certificates.origin))
}

fn parse_certificates(pem: &Pem) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_slice_iter(pem.text.as_str().as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| format!("{} contains no PEM certificate", pem.origin))
}
