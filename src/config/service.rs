//! The sections that address Microsoft services: `fabric`, `auth`, `capacity` and `monitoring`.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use strum::Display;
use url::{Host, Url};

use super::scalars::{FilePath, ParseResult, Text, define_scalars, parse_duration, parse_number};
use crate::model::Seconds;

define_scalars! {
    EndpointUrl(Url): "string" = parse_endpoint;
    ApiUrl(Url): "string" =
        |text| parse_endpoint(text.trim_end_matches('/').trim_end_matches("/v1"));
    AuthorityUrl(Url): "string" = parse_authority;
    ProxyUrl(Proxy): "string" = parse_proxy;
    HostPattern(String): "string" = parse_host_pattern;
    RequestRate(u32): "integer" = |text| parse_number(text, 1..=u32::MAX);
    RequestTimeout(Seconds): "string" =
        |text| parse_duration(text, Seconds::from(0.01)..=Seconds::from_hours(1));
}

/// Connection settings for Fabric.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FabricConfig {
    /// The base URL of the REST API, without `/v1`. Plain HTTP is allowed only on loopback.
    #[serde(deserialize_with = "ApiUrl::deserialize_inner")]
    #[schemars(with = "ApiUrl")]
    pub api_url: Url,
    /// The maximum number of REST calls per minute, at least 1.
    #[serde(deserialize_with = "RequestRate::deserialize_inner")]
    #[schemars(with = "RequestRate")]
    pub requests_per_minute: u32,
    /// The OAuth scope of the REST API token.
    #[serde(deserialize_with = "Text::deserialize_inner")]
    pub scope: String,
    /// The OAuth scope of the Eventhouse token.
    #[serde(deserialize_with = "Text::deserialize_inner")]
    pub kusto_scope: String,
    /// The timeout of one request.
    #[serde(deserialize_with = "RequestTimeout::deserialize_inner")]
    #[schemars(with = "RequestTimeout")]
    pub timeout: Seconds,
    /// The proxy URL for all requests. Overrides `HTTPS_PROXY`.
    #[serde(deserialize_with = "ProxyUrl::deserialize_inner")]
    #[schemars(with = "Option<ProxyUrl>")]
    pub proxy: Option<Proxy>,
    /// A file of PEM certificates to trust in addition to the system's.
    #[serde(deserialize_with = "FilePath::deserialize_inner")]
    pub ca_file: Option<PathBuf>,
    /// Additional hosts that may receive a token. `*.example.com` matches subdomains.
    #[serde(deserialize_with = "deserialize_hosts")]
    pub trusted_hosts: Vec<String>,
    /// Call each workspace at its own endpoint, as private links require.
    pub workspace_endpoints: bool,
}

impl Default for FabricConfig {
    fn default() -> Self {
        Self {
            api_url: Url::parse("https://api.fabric.microsoft.com")
                .expect("the literal is a valid URL"),
            requests_per_minute: 120,
            scope: "https://api.fabric.microsoft.com/.default".to_owned(),
            kusto_scope: "https://kusto.kusto.windows.net/.default".to_owned(),
            timeout: Seconds::new(60),
            proxy: None,
            ca_file: None,
            trusted_hosts: Vec::new(),
            workspace_endpoints: false,
        }
    }
}

/// A proxy URL. Its `Debug` output omits the credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Proxy(Url);

impl Proxy {
    /// The URL, including any password.
    pub fn as_url(&self) -> &Url {
        &self.0
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

/// Authentication settings. Unset keys fall back to the `AZURE_*` environment variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuthConfig {
    pub method: AuthMethod,
    /// A file that contains one bearer token for all services.
    #[serde(deserialize_with = "FilePath::deserialize_inner")]
    pub token_file: Option<PathBuf>,
    /// The Microsoft Entra authority URL, for clouds other than the public one.
    #[serde(deserialize_with = "AuthorityUrl::deserialize_inner")]
    #[schemars(with = "Option<AuthorityUrl>")]
    pub authority: Option<Url>,
    /// The Microsoft Entra tenant ID.
    #[serde(deserialize_with = "Text::deserialize_inner")]
    pub tenant_id: Option<String>,
    /// The client ID of the application or of a user-assigned managed identity.
    #[serde(deserialize_with = "Text::deserialize_inner")]
    pub client_id: Option<String>,
    /// A file that contains the client secret.
    #[serde(deserialize_with = "FilePath::deserialize_inner")]
    pub client_secret_file: Option<PathBuf>,
}

/// The type of credential.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Deserialize, JsonSchema)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum AuthMethod {
    /// Selected from the settings and the environment, with fallback to the Azure CLI.
    #[default]
    Auto,
    /// The client secret of a service principal.
    ClientSecret,
    /// A federated token, as on AKS.
    WorkloadIdentity,
    /// The managed identity of the virtual machine or application.
    ManagedIdentity,
    /// The account signed in with `az login`.
    AzureCli,
    /// The token in `auth.token_file`, which another process refreshes.
    TokenFile,
}

/// The monitoring database of a workspace. Overrides discovery.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MonitoringConfig {
    /// The query URI of the Eventhouse.
    #[serde(deserialize_with = "EndpointUrl::deserialize_inner")]
    #[schemars(with = "EndpointUrl")]
    pub uri: Url,
    /// The name or ID of the KQL database.
    #[serde(deserialize_with = "Text::deserialize_inner")]
    #[schemars(with = "Text")]
    pub database: String,
}

/// An Eventhouse table of capacity overview events.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CapacityConfig {
    /// The query URI of the Eventhouse.
    #[serde(deserialize_with = "EndpointUrl::deserialize_inner")]
    #[schemars(with = "EndpointUrl")]
    pub uri: Url,
    /// The name or ID of the KQL database.
    #[serde(deserialize_with = "Text::deserialize_inner")]
    #[schemars(with = "Text")]
    pub database: String,
    /// The name of the table, or of a stored function without parameters.
    #[serde(deserialize_with = "Text::deserialize_inner")]
    pub table: String,
}

/// Whether the host of `url` is `localhost` or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn parse_http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn parse_proxy(text: &str) -> ParseResult<Proxy> {
    Ok(Proxy(parse_http_url(text).ok_or("is not a URL; write it as http://proxy:3128")?))
}

/// Parses a URL that may receive tokens. Errors omit `text`, which may contain a password.
fn parse_endpoint(text: &str) -> ParseResult<Url> {
    let url =
        parse_http_url(text).ok_or("is not a URL; write it in full, beginning with https://")?;
    if url.scheme() == "http" && !is_loopback(&url) {
        Err("plain http is allowed only on loopback, since it carries tokens; use https".to_owned())
    } else if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        Err("must not contain a user, a password or a query; set credentials in `auth`".to_owned())
    } else {
        Ok(url)
    }
}

fn parse_authority(text: &str) -> ParseResult<Url> {
    let url = Some(parse_endpoint(text)?).filter(|url| url.scheme() == "https");
    url.ok_or_else(|| "must begin with https://, even on loopback".to_owned())
}

/// Returns the host in lower case, with any `*.` prefix.
fn parse_host_pattern(text: &str) -> ParseResult<String> {
    let (wildcard, name) = text.strip_prefix("*.").map_or(("", text), |name| ("*.", name));
    match Host::parse(name) {
        Ok(host) if !name.contains('*') => Ok(format!("{wildcard}{host}")),
        _ => Err("is not a host; write kusto.example.com or *.example.com, with no scheme or port"
            .to_owned()),
    }
}

fn deserialize_hosts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<HostPattern>::deserialize(deserializer)?.into_iter().map(|host| host.0).collect())
}
