//! The connection pools: one that uses the proxy, and one that bypasses it.

use std::fmt;
use std::path::Path;

use async_trait::async_trait;
use azure_core::http::{AsyncRawResponse, HttpClient, Request};
use reqwest::{Certificate, Client, NoProxy, Proxy, redirect};
use url::{Host, Url};

use crate::config::{self, is_loopback};
use crate::fabric::error::format_root_cause;
use crate::fabric::{Error, ErrorKind, Result};

pub(in crate::fabric) const USER_AGENT: &str =
    concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub(in crate::fabric) struct ConnectionPools {
    /// For loopback and link-local addresses, which a proxy cannot reach.
    local_client: Client,
    remote_client: Client,
}

impl ConnectionPools {
    pub fn new(settings: &config::FabricConfig) -> Result<Self> {
        let certificates = settings.ca_file.as_deref().map(load_certificates).transpose()?;
        let certificates = certificates.unwrap_or_default();
        let create_builder = || {
            Client::builder()
                // Each idle connection retains a buffer as large as its largest read.
                .pool_max_idle_per_host(32)
                .user_agent(USER_AGENT)
                .redirect(redirect::Policy::none())
        };
        let remote_builder = match &settings.proxy {
            Some(proxy) => {
                let proxy = Proxy::all(proxy.as_url().as_str()).map_err(build_client_error)?;
                create_builder().proxy(proxy.no_proxy(NoProxy::from_env()))
            }
            None => create_builder(),
        };
        Ok(Self {
            // No public CA issues certificates for local addresses, and loading the system roots is
            // slow.
            local_client: create_builder()
                .no_proxy()
                .tls_certs_only(certificates.clone())
                .build()
                .map_err(build_client_error)?,
            remote_client: remote_builder
                .tls_certs_merge(certificates)
                .build()
                .map_err(build_client_error)?,
        })
    }

    pub fn select_client(&self, url: &Url) -> &Client {
        let is_link_local =
            matches!(url.host(), Some(Host::Ipv4(address)) if address.is_link_local());
        if is_link_local || is_loopback(url) { &self.local_client } else { &self.remote_client }
    }
}

/// Omits the fields, because `Client` prints the proxy URL, which can contain a password.
impl fmt::Debug for ConnectionPools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionPools").finish_non_exhaustive()
    }
}

/// Token requests use the same proxy and certificates as API requests.
#[async_trait]
impl HttpClient for ConnectionPools {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        self.select_client(request.url()).execute_request(request).await
    }
}

fn load_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let build_error = |reason: String| {
        let message = format!("fabric.ca_file {} cannot be used: {reason}", path.display());
        Error::new(
            ErrorKind::Rejected,
            message,
            "Set fabric.ca_file to a readable file of PEM certificates",
        )
    };
    let pem = std::fs::read(path).map_err(|error| build_error(error.to_string()))?;
    let certificates =
        Certificate::from_pem_bundle(&pem).ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| build_error("the file contains no PEM certificate".into()))
}

fn build_client_error(error: reqwest::Error) -> Error {
    Error::new(
        ErrorKind::Rejected,
        format!(
            "The HTTP client cannot be initialized: {}",
            format_root_cause(&error.without_url())
        ),
        "Check fabric.proxy, fabric.ca_file and that the system has CA certificates",
    )
}
