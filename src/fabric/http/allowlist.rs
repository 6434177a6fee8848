//! The allowlist of hosts that may receive a token.

use url::Url;

use crate::config::is_loopback;
use crate::fabric::{ClientConfig, Error, ErrorKind, Result};

/// The domains of Microsoft's Eventhouses, Kusto clusters and workspace private links.
const MICROSOFT_DOMAINS: [&str; 5] = [
    "*.fabric.microsoft.com",
    "*.fabric.microsoft.us",
    "*.kusto.data.microsoft.com",
    "*.kusto.usgovcloudapi.net",
    "*.kusto.windows.net",
];

pub(in crate::fabric) struct HostAllowlist {
    /// The host of `fabric.api_url`, and every other host in the configuration.
    configured_hosts: Vec<String>,
    /// Set if `fabric.api_url` is a loopback address, so that a test or demo cannot reach a real
    /// service.
    is_loopback_only: bool,
}

impl HostAllowlist {
    pub fn new(config: &ClientConfig) -> Self {
        let urls = config.eventhouse_uris.iter().chain([&config.fabric.api_url]);
        let hosts = urls.filter_map(Url::host_str);
        let trusted_hosts = config.fabric.trusted_hosts.iter().map(String::as_str);
        Self {
            configured_hosts: hosts.chain(trusted_hosts).map(str::to_owned).collect(),
            is_loopback_only: is_loopback(&config.fabric.api_url),
        }
    }

    /// Returns an error if `url` must not receive a token.
    pub fn check_url(&self, url: &Url) -> Result<()> {
        let host = url.host_str().unwrap_or_default();
        let matches_host = |name: &str| {
            name.strip_prefix('*').map_or(name == host, |domain| host.ends_with(domain))
        };
        let is_allowed = self
            .configured_hosts
            .iter()
            .map(String::as_str)
            .chain(MICROSOFT_DOMAINS)
            .any(matches_host);
        let (reason, hint) = if self.is_loopback_only && !is_loopback(url) {
            (
                "`fabric.api_url` is a loopback address, so only loopback hosts are allowed",
                "Set fabric.api_url to Fabric's own URL. To use a local proxy, set fabric.proxy",
            )
        } else if !is_allowed {
            (
                "the host is neither a Microsoft domain nor in the configuration",
                "If you trust the host, add it to fabric.trusted_hosts",
            )
        } else if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(url)) {
            ("the URL does not use HTTPS", "Set the https:// URL in the configuration")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Rejected, format!("Request to {host} blocked: {reason}"), hint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn is_allowed(yaml: &str, url: &str) -> bool {
        let config = ClientConfig::from_config(&Config::from_yaml(yaml).unwrap());
        HostAllowlist::new(&config).check_url(&url.parse().unwrap()).is_ok()
    }

    #[test]
    fn allowlist_accepts_only_microsoft_and_configured_hosts() {
        let yaml = "fabric: {trusted_hosts: [Kusto.Example.org, '*.corp.example']}";
        for (url, expected) in [
            ("https://api.fabric.microsoft.com/v1", true),
            ("https://TRD-1.z5.kusto.fabric.microsoft.com", true),
            ("https://0a1b.z0a.w.api.fabric.microsoft.com", true),
            ("https://kusto.example.org", true),
            ("https://a.b.corp.example", true),
            ("https://notcorp.example", false),
            ("http://trd-1.z5.kusto.fabric.microsoft.com", false),
            ("https://kusto.fabric.microsoft.com.example.org", false),
            ("https://notfabric.microsoft.com", false),
            ("https://api.fabric.microsoft.com@example.org", false),
            ("https://example.org/.fabric.microsoft.com", false),
            ("http://127.0.0.1:8080", false),
        ] {
            assert_eq!(is_allowed(yaml, url), expected, "{url}");
        }
    }

    #[test]
    fn loopback_api_url_allows_only_loopback_hosts() {
        let yaml = "fabric: {api_url: 'http://127.0.0.1:1', trusted_hosts: [example.org]}";
        for (url, expected) in [
            ("http://127.0.0.1:2", true),
            ("http://127.0.0.2:1", false),
            ("https://example.org", false),
            ("https://trd-1.z5.kusto.fabric.microsoft.com", false),
        ] {
            assert_eq!(is_allowed(yaml, url), expected, "{url}");
        }
    }
}
