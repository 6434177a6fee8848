//! Authentication, with a cached token for each of the two audiences.

mod cache;
mod credential;
mod failure;
mod file;

use std::collections::HashMap;
use std::sync::Arc;

use azure_core::http::HttpClient;
use reqwest::header::HeaderValue;

use self::cache::TokenCache;
use self::credential::Credential;
use self::file::TokenFile;
use super::http::ConnectionPools;
use super::{ClientConfig, Result};
use crate::config::{AuthConfig, AuthMethod};
use crate::model::Clock;

/// The inputs of authentication that are not in the configuration.
#[doc(hidden)]
pub struct AuthEnvironment {
    /// The `AZURE_*` and `IDENTITY_*` variables.
    pub variables: HashMap<String, String>,
    /// Replaces the client's own connection pools for token requests.
    pub transport: Option<Arc<dyn HttpClient>>,
}

impl AuthEnvironment {
    pub(super) fn from_process() -> Self {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| name.starts_with("AZURE_") || name.starts_with("IDENTITY_"));
        Self { variables: variables.collect(), transport: None }
    }
}

/// The service that a token is issued for. Eventhouses reject tokens for the Fabric API.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    Fabric,
    Kusto,
}

/// Provides the bearer tokens of one identity.
pub(super) struct TokenProvider {
    settings: AuthConfig,
    variables: HashMap<String, String>,
    source: TokenSource,
}

enum TokenSource {
    File(TokenFile),
    Entra(Box<EntraTokenSource>),
}

struct EntraTokenSource {
    credential: Credential,
    fabric: TokenCache,
    kusto: TokenCache,
}

impl EntraTokenSource {
    fn select_cache(&self, audience: Audience) -> &TokenCache {
        match audience {
            Audience::Fabric => &self.fabric,
            Audience::Kusto => &self.kusto,
        }
    }
}

impl TokenProvider {
    pub fn new(
        config: &ClientConfig,
        environment: AuthEnvironment,
        connections: &ConnectionPools,
        clock: Clock,
    ) -> Result<Self> {
        let AuthEnvironment { variables, transport } = environment;
        let source = match (config.auth.method, &config.auth.token_file) {
            (AuthMethod::Auto | AuthMethod::TokenFile, Some(path)) => {
                TokenSource::File(TokenFile::new(path.clone()))
            }
            _ => {
                let transport = transport.unwrap_or_else(|| Arc::new(connections.clone()));
                TokenSource::Entra(Box::new(EntraTokenSource {
                    credential: Credential::from_config(config, &variables, transport)?,
                    fabric: TokenCache::new(&config.fabric.scope, clock.clone()),
                    kusto: TokenCache::new(&config.fabric.kusto_scope, clock),
                }))
            }
        };
        Ok(Self { settings: config.auth.clone(), variables, source })
    }

    /// Whether `other` has the same `auth` settings and environment variables.
    pub fn has_same_identity(&self, other: &Self) -> bool {
        self.settings == other.settings && self.variables == other.variables
    }

    /// Copies the cached tokens of `previous` whose identity and scope are unchanged.
    pub fn copy_tokens_from(&self, previous: &Self) {
        if !self.has_same_identity(previous) {
            return;
        }
        match (&self.source, &previous.source) {
            (TokenSource::File(file), TokenSource::File(previous_file)) => {
                file.copy_token_from(previous_file)
            }
            (TokenSource::Entra(entra), TokenSource::Entra(previous_entra)) => {
                entra.fabric.copy_token_from(&previous_entra.fabric);
                entra.kusto.copy_token_from(&previous_entra.kusto);
            }
            _ => {}
        }
    }

    pub fn method(&self) -> AuthMethod {
        match &self.source {
            TokenSource::File(_) => AuthMethod::TokenFile,
            TokenSource::Entra(entra) => entra.credential.method(),
        }
    }

    /// Returns the `Authorization` header for `audience`.
    pub async fn get_bearer_header(&self, audience: Audience) -> Result<HeaderValue> {
        match &self.source {
            TokenSource::File(file) => file.get_bearer_header(),
            TokenSource::Entra(entra) => {
                entra.select_cache(audience).get_bearer_header(&entra.credential).await
            }
        }
    }

    /// Tries to replace `rejected_token`, and returns whether a different token is now available.
    pub async fn replace_token(
        &self,
        audience: Audience,
        rejected_token: &HeaderValue,
    ) -> Result<bool> {
        if let TokenSource::Entra(entra) = &self.source {
            entra.select_cache(audience).replace_token(&entra.credential, rejected_token).await?;
        }
        Ok(self.get_bearer_header(audience).await? != rejected_token)
    }
}

/// Builds an `Authorization` header that is redacted in debug output. `None` if `token` is invalid.
fn build_bearer_header(token: &str) -> Option<HeaderValue> {
    let is_token = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| is_token)?;
    header.set_sensitive(true);
    Some(header)
}
