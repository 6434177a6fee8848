//! Access control: the active web configuration, reloaded when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use headers::HeaderMapExt;
use headers::authorization::{Authorization, Basic};

use super::passwords::PasswordVerifier;
use super::routes::PROBE_PATHS;
use super::tls::TlsTerminator;
use crate::config::{self, web::WebConfig};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// One version of the web configuration, prepared for serving requests.
pub struct AccessPolicy {
    pub tls: Option<TlsTerminator>,
    passwords: Option<PasswordVerifier>,
    headers: HeaderMap,
    settings: WebConfig,
}

impl AccessPolicy {
    fn new(settings: WebConfig) -> Result<Self, String> {
        let headers = settings.headers.iter();
        let headers = headers.filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok()));
        Ok(Self {
            tls: settings.tls.as_ref().map(TlsTerminator::new).transpose()?,
            passwords: (!settings.users.is_empty())
                .then(|| PasswordVerifier::new(settings.users.clone())),
            headers: headers.collect(),
            settings,
        })
    }

    async fn is_authorized(&self, path: &str, credentials: Option<Authorization<Basic>>) -> bool {
        match (&self.passwords, credentials) {
            (None, _) => true,
            _ if PROBE_PATHS.contains(&path) => true,
            (Some(passwords), Some(credentials)) => {
                passwords.verify_password(credentials.username(), credentials.password()).await
            }
            (Some(_), None) => false,
        }
    }
}

/// The active policy, shared between clones.
#[derive(Clone)]
pub struct AccessControl {
    file: Option<PathBuf>,
    policy: Arc<ArcSwap<AccessPolicy>>,
}

impl AccessControl {
    /// Without `file`, all clients are allowed over plain HTTP.
    pub fn load(file: Option<&Path>) -> Result<Self, config::Error> {
        let settings = file.map(WebConfig::from_file).transpose()?.unwrap_or_default();
        let policy =
            AccessPolicy::new(settings).map_err(|message| build_config_error(file, message))?;
        Ok(Self { file: file.map(Path::to_owned), policy: ArcSwap::from_pointee(policy).into() })
    }

    pub fn policy(&self) -> Arc<AccessPolicy> {
        self.policy.load_full()
    }

    /// Polls the files until cancelled, so that certificates and passwords rotate without a
    /// restart.
    pub async fn watch_files(self) {
        let mut last_error = None;
        while self.file.is_some() {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let access = self.clone();
            let result = tokio::task::spawn_blocking(move || access.reload_files()).await;
            let error = result.ok().and_then(Result::err).map(|error| error.to_string());
            if error.is_some() && error != last_error {
                tracing::error!(
                    error,
                    "failed to reload --web.config.file; keeping the previous version"
                );
            }
            last_error = error;
        }
    }

    fn reload_files(&self) -> Result<(), config::Error> {
        let file = self.file.as_deref();
        let (old_policy, new_settings) =
            (self.policy(), file.map(WebConfig::from_file).transpose()?.unwrap_or_default());
        if new_settings == old_policy.settings {
            return Ok(());
        }
        // A partially written file must not disable TLS or authentication.
        let has_client_auth = |settings: &WebConfig| {
            settings.tls.as_ref().is_some_and(|tls| tls.client_auth.is_some())
        };
        if new_settings.tls.is_some() != old_policy.tls.is_some()
            || (new_settings.users.is_empty() && old_policy.passwords.is_some())
            || (has_client_auth(&old_policy.settings) && !has_client_auth(&new_settings))
        {
            let message = "switching TLS on or off, or authentication off, needs a restart";
            return Err(build_config_error(file, message.to_owned()));
        }
        self.policy.store(
            AccessPolicy::new(new_settings)
                .map_err(|message| build_config_error(file, message))?
                .into(),
        );
        tracing::info!("reloaded the web configuration");
        Ok(())
    }
}

fn build_config_error(file: Option<&Path>, message: String) -> config::Error {
    config::Error::new(file.unwrap_or(Path::new("")).display(), message)
}

/// Middleware that requires basic authentication except for probes, and adds the configured
/// headers.
pub async fn enforce_access(
    State(access): State<AccessControl>,
    request: Request,
    next: Next,
) -> Response {
    let policy = access.policy();
    let (path, credentials) = (request.uri().path(), request.headers().typed_get());
    let mut response = if policy.is_authorized(path, credentials).await {
        next.run(request).await
    } else {
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="fabric-latency-exporter""#)];
        (StatusCode::UNAUTHORIZED, challenge, "Unauthorized\n").into_response()
    };
    response.headers_mut().extend(policy.headers.clone());
    response
}
