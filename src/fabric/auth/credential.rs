//! Credential selection and token requests.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{AccessToken, Secret, TokenCredential};
use azure_core::http::{
    ClientOptions, ExponentialRetryOptions, HttpClient, RetryOptions, Transport,
};
use azure_core::time::{Duration, OffsetDateTime};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use reqwest::header::HeaderValue;

use super::failure;
use super::file::read_secret;
use crate::config::AuthMethod;
use crate::fabric::{ClientConfig, Result};
use crate::model::Seconds;

const TENANT_ID_SETTING: &str = "AZURE_TENANT_ID (or auth.tenant_id)";
const CLIENT_ID_SETTING: &str = "AZURE_CLIENT_ID (or auth.client_id)";
const CLIENT_SECRET_SETTING: &str = "AZURE_CLIENT_SECRET (or auth.client_secret_file)";
const FEDERATED_TOKEN_VARIABLE: &str = "AZURE_FEDERATED_TOKEN_FILE";

pub(super) struct Credential {
    kind: CredentialKind,
    /// Whether `auto` selected the Azure CLI because no other credential is configured.
    is_fallback: bool,
    options: ClientOptions,
    timeout: Seconds,
}

enum CredentialKind {
    ClientSecret { tenant_id: String, client_id: String, secret: SecretSource },
    Workload { tenant_id: String, client_id: String, assertion_path: PathBuf },
    Managed { client_id: Option<String> },
    Cli { tenant_id: Option<String> },
}

enum SecretSource {
    Variable(Secret),
    File(PathBuf),
}

impl Credential {
    pub fn from_config(
        config: &ClientConfig,
        variables: &HashMap<String, String>,
        transport: Arc<dyn HttpClient>,
    ) -> Result<Self> {
        let auth = &config.auth;
        let get_variable = |name: &str| {
            variables
                .get(name)
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        let tenant_id = auth.tenant_id.clone().or_else(|| get_variable("AZURE_TENANT_ID"));
        let client_id = auth.client_id.clone().or_else(|| get_variable("AZURE_CLIENT_ID"));
        let assertion_path = get_variable(FEDERATED_TOKEN_VARIABLE).map(PathBuf::from);
        let secret = (auth.client_secret_file.clone().map(SecretSource::File))
            .or_else(|| Some(SecretSource::Variable(get_variable("AZURE_CLIENT_SECRET")?.into())));
        // With only one of these two, the library would fall back to the instance metadata address.
        let has_identity_endpoint =
            get_variable("IDENTITY_ENDPOINT").and(get_variable("IDENTITY_HEADER")).is_some();

        let method = match auth.method {
            AuthMethod::Auto if secret.is_some() => AuthMethod::ClientSecret,
            AuthMethod::Auto if assertion_path.is_some() => AuthMethod::WorkloadIdentity,
            AuthMethod::Auto if has_identity_endpoint => AuthMethod::ManagedIdentity,
            method => method,
        };
        let id_settings =
            [(TENANT_ID_SETTING, tenant_id.is_none()), (CLIENT_ID_SETTING, client_id.is_none())];
        let build_missing_error = |last_setting| {
            failure::build_missing_settings_error(
                method,
                id_settings.into_iter().chain([last_setting]),
            )
        };
        let kind = match (method, tenant_id, client_id) {
            (AuthMethod::ClientSecret, tenant_id, client_id) => {
                match (tenant_id.zip(client_id), secret) {
                    (Some((tenant_id, client_id)), Some(secret)) => {
                        CredentialKind::ClientSecret { tenant_id, client_id, secret }
                    }
                    (_, secret) => {
                        return Err(build_missing_error((CLIENT_SECRET_SETTING, secret.is_none())));
                    }
                }
            }
            (AuthMethod::WorkloadIdentity, tenant_id, client_id) => {
                match (tenant_id.zip(client_id), assertion_path) {
                    (Some((tenant_id, client_id)), Some(assertion_path)) => {
                        CredentialKind::Workload { tenant_id, client_id, assertion_path }
                    }
                    (_, assertion_path) => {
                        return Err(build_missing_error((
                            FEDERATED_TOKEN_VARIABLE,
                            assertion_path.is_none(),
                        )));
                    }
                }
            }
            (AuthMethod::ManagedIdentity, _, client_id) => CredentialKind::Managed { client_id },
            (AuthMethod::TokenFile, ..) => {
                return Err(failure::build_missing_settings_error(
                    method,
                    [("auth.token_file", true)],
                ));
            }
            (AuthMethod::AzureCli | AuthMethod::Auto, tenant_id, _) => {
                CredentialKind::Cli { tenant_id }
            }
        };
        let authority = auth.authority.as_ref().map(ToString::to_string);
        Ok(Self {
            kind,
            is_fallback: method == AuthMethod::Auto,
            options: build_client_options(
                authority.or_else(|| get_variable("AZURE_AUTHORITY_HOST")),
                transport,
            ),
            timeout: config.fabric.timeout,
        })
    }

    pub fn method(&self) -> AuthMethod {
        match self.kind {
            CredentialKind::ClientSecret { .. } => AuthMethod::ClientSecret,
            CredentialKind::Workload { .. } => AuthMethod::WorkloadIdentity,
            CredentialKind::Managed { .. } => AuthMethod::ManagedIdentity,
            CredentialKind::Cli { .. } => AuthMethod::AzureCli,
        }
    }

    /// Requests a token for `scope`, and returns it with its lifetime. `max_timeout` caps
    /// `fabric.timeout`.
    pub async fn request_token(
        &self,
        scope: &str,
        max_timeout: Option<Seconds>,
    ) -> Result<(HeaderValue, Seconds)> {
        let timeout = max_timeout.map_or(self.timeout, |max_timeout| max_timeout.min(self.timeout));
        let method = self.method();
        let credential = self
            .build_azure_credential()
            .map_err(|reason| failure::build_invalid_credential_error(method, &reason))?;
        let AccessToken { token, expires_on } =
            tokio::time::timeout(timeout.into(), credential.get_token(&[scope], None))
                .await
                .map_err(|_| failure::build_timeout_error(method, timeout))?
                .map_err(|error| {
                    failure::build_rejection_error(method, self.is_fallback, &error)
                })?;
        let header = super::build_bearer_header(token.secret()).ok_or_else(|| {
            failure::build_invalid_credential_error(
                method,
                "the returned access token is empty or malformed",
            )
        })?;
        Ok((header, (expires_on - OffsetDateTime::now_utc()).as_seconds_f64().into()))
    }

    /// Builds a new credential for each token. That rereads rotated files, and bypasses the
    /// library's cache, which would return a revoked token.
    fn build_azure_credential(&self) -> Result<Arc<dyn TokenCredential>, String> {
        let client_options = self.options.clone();
        let result: azure_core::Result<Arc<dyn TokenCredential>> = match &self.kind {
            CredentialKind::ClientSecret { tenant_id, client_id, secret } => {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(
                    tenant_id,
                    client_id.clone(),
                    secret.read_secret()?,
                    Some(options),
                )
                .map(|credential| credential as _)
            }
            CredentialKind::Workload { tenant_id, client_id, assertion_path } => {
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options },
                    client_id: Some(client_id.clone()),
                    tenant_id: Some(tenant_id.clone()),
                    token_file_path: Some(assertion_path.clone()),
                }))
                .map(|credential| credential as _)
            }
            CredentialKind::Managed { client_id } => {
                let user_assigned_id = client_id.clone().map(UserAssignedId::ClientId);
                let options = ManagedIdentityCredentialOptions { user_assigned_id, client_options };
                ManagedIdentityCredential::new(Some(options)).map(|credential| credential as _)
            }
            CredentialKind::Cli { tenant_id } => {
                let options = AzureCliCredentialOptions {
                    tenant_id: tenant_id.clone(),
                    ..Default::default()
                };
                AzureCliCredential::new(Some(options)).map(|credential| credential as _)
            }
        };
        // The library quotes an invalid tenant ID, which may be a secret set in the wrong variable.
        result.map_err(|error| match error.to_string() {
            message if message.starts_with("invalid tenant") => {
                format!("{TENANT_ID_SETTING} is not a valid tenant ID")
            }
            message => message,
        })
    }
}

impl SecretSource {
    fn read_secret(&self) -> Result<Secret, String> {
        match self {
            Self::Variable(secret) => Ok(secret.clone()),
            Self::File(path) => read_secret(path).map(Secret::from).map_err(|reason| {
                format!("auth.client_secret_file {} cannot be used: {reason}", path.display())
            }),
        }
    }
}

fn build_client_options(
    authority: Option<String>,
    transport: Arc<dyn HttpClient>,
) -> ClientOptions {
    let cloud = authority.map(|authority| {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = authority;
        Arc::new(cloud.into())
    });
    let retry = RetryOptions::exponential(ExponentialRetryOptions {
        max_retries: 1,
        max_delay: Duration::seconds(1),
        ..Default::default()
    });
    ClientOptions { transport: Some(Transport::new(transport)), cloud, retry, ..Default::default() }
}
