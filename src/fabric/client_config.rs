//! The part of the configuration that the client depends on.

use url::Url;

use crate::config::{self, Config};

#[derive(Clone, Debug)]
pub struct ClientConfig {
    pub fabric: config::FabricConfig,
    pub auth: config::AuthConfig,
    /// The query URIs of the configured Eventhouses. Their hosts may receive a token.
    pub eventhouse_uris: Vec<Url>,
}

impl ClientConfig {
    pub fn from_config(config: &Config) -> Self {
        let eventhouse_uris = (config.workspaces.iter())
            .filter_map(|rule| Some(&rule.settings.as_ref()?.monitoring.as_ref()?.uri))
            .chain(config.capacity.as_ref().map(|capacity| &capacity.uri))
            .cloned()
            .collect();
        Self { fabric: config.fabric.clone(), auth: config.auth.clone(), eventhouse_uris }
    }
}
