//! The HTTP server: listeners, TLS, basic authentication, and the routes for Prometheus.

mod access;
mod passwords;
mod routes;
mod server;
mod tls;

use std::path::PathBuf;

use url::Url;

pub use routes::{ReloadRequest, build_router};
pub use server::Server;

/// The `--web.*` flags.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "web")]
#[command(next_help_heading = "Web (serve and demo)", about = None, long_about = None)]
pub struct WebOptions {
    /// Address to listen on; may be repeated. `:10731` is every IPv4 interface; port 0 selects a
    /// free port
    #[arg(long = "web.listen-address", env = "FABRIC_EXPORTER_WEB_LISTEN_ADDRESS", global = true)]
    #[arg(value_name = "ADDRESS", default_value = "127.0.0.1:10731", value_delimiter = ',')]
    pub listen_addresses: Vec<String>,
    /// File with TLS and basic authentication settings, in the Prometheus exporter toolkit format
    #[arg(long = "web.config.file", env = "FABRIC_EXPORTER_WEB_CONFIG_FILE", global = true)]
    #[arg(value_name = "FILE")]
    pub web_config_file: Option<PathBuf>,
    /// URL at which users reach the exporter. Its path is the prefix of every link
    #[arg(long = "web.external-url", env = "FABRIC_EXPORTER_WEB_EXTERNAL_URL", global = true)]
    #[arg(value_name = "URL", value_parser = parse_external_url)]
    pub external_url: Option<Url>,
    /// Reload the configuration on POST /-/reload
    #[arg(long = "web.enable-lifecycle", global = true)]
    #[arg(env = "FABRIC_EXPORTER_WEB_ENABLE_LIFECYCLE")]
    pub enable_lifecycle: bool,
}

impl WebOptions {
    /// The path prefix of every link: empty, or a path such as `/fabric`.
    pub fn path_prefix(&self) -> &str {
        self.external_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }
}

fn parse_external_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    // The URL is exposed in a metric, so it must not contain credentials.
    let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
    url.ok_or("expected an absolute http or https URL without credentials, such as https://tools.example.com/fabric")
}
