//! Authentication errors. Messages from Entra or the Azure CLI are searched but never quoted,
//! because they can echo a secret.

use azure_core::error::ErrorKind as AzureKind;
use itertools::Itertools;

use crate::config::AuthMethod;
use crate::fabric::error::format_root_cause;
use crate::fabric::{Error, ErrorKind};
use crate::model::Seconds;

const SETTINGS_HINT: &str =
    "Check the `auth` settings and the AZURE_* variables: see docs/access.md";
const NETWORK_HINT: &str = "Check the network, auth.authority, fabric.proxy and fabric.ca_file";

fn build_sign_in_error(method: AuthMethod, reason: &str, hint: &str) -> Error {
    Error::new(ErrorKind::SignIn, format!("Sign-in by {method} failed: {reason}"), hint)
}

/// `settings` pairs each setting that `method` requires with whether it is missing.
pub(super) fn build_missing_settings_error<'a>(
    method: AuthMethod,
    settings: impl IntoIterator<Item = (&'a str, bool)>,
) -> Error {
    let missing_names =
        settings.into_iter().filter(|(_, is_missing)| *is_missing).map(|(name, _)| name);
    let message = format!("Sign-in by {method} lacks {}", missing_names.format(" and "));
    Error::new(ErrorKind::SignIn, message, "Set the missing values, or choose another auth.method")
}

pub(super) fn build_invalid_credential_error(method: AuthMethod, reason: &str) -> Error {
    build_sign_in_error(method, reason, SETTINGS_HINT)
}

pub(super) fn build_timeout_error(method: AuthMethod, timeout: Seconds) -> Error {
    build_sign_in_error(method, &format!("no response within {timeout}"), NETWORK_HINT)
}

pub(super) fn build_rejection_error(
    method: AuthMethod,
    is_fallback: bool,
    error: &azure_core::Error,
) -> Error {
    let chain =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let message = chain.clone().join(" ");
    let iter_azure_errors =
        || chain.clone().filter_map(|error| error.downcast_ref::<azure_core::Error>());
    if method == AuthMethod::AzureCli {
        return build_cli_error(&message, is_fallback);
    }
    if let Some(code) = parse_entra_code(&message) {
        let (reason, hint) = describe_entra_code(code);
        build_sign_in_error(method, &format!("{reason} (AADSTS{code})"), hint)
    } else if let Some(status) = iter_azure_errors().find_map(azure_core::Error::http_status) {
        let hint = match (method, status.is_client_error()) {
            (AuthMethod::ManagedIdentity, true) => {
                "Assign an identity to this machine or app; name a user-assigned one in auth.client_id"
            }
            (_, true) => SETTINGS_HINT,
            (_, false) => "The request is retried later",
        };
        build_sign_in_error(
            method,
            &format!("the sign-in service answered {}", u16::from(status)),
            hint,
        )
    } else if iter_azure_errors()
        .any(|error| matches!(error.kind(), AzureKind::Connection | AzureKind::Io))
    {
        let reason = format!("the sign-in service cannot be reached: {}", format_root_cause(error));
        build_sign_in_error(method, &reason, NETWORK_HINT)
    } else {
        build_sign_in_error(method, "the sign-in service's response cannot be parsed", NETWORK_HINT)
    }
}

fn build_cli_error(message: &str, is_fallback: bool) -> Error {
    let state = if message.contains("not found on PATH") {
        "is not installed".to_owned()
    } else if let Some(code) = parse_entra_code(message) {
        format!("was rejected with AADSTS{code}")
    } else if message.contains("az login") {
        "is not signed in".to_owned()
    } else {
        "returned no token".to_owned()
    };
    if !is_fallback {
        let hint = "Run `az login`, with Azure CLI 2.54 or newer";
        return build_sign_in_error(AuthMethod::AzureCli, &format!("the Azure CLI {state}"), hint);
    }
    Error::new(
        ErrorKind::SignIn,
        format!(
            "No credentials were found. Tried: auth.token_file (not set), AZURE_CLIENT_SECRET (not \
             set), AZURE_FEDERATED_TOKEN_FILE (not set), IDENTITY_ENDPOINT with IDENTITY_HEADER \
             (not set), and the Azure CLI, which {state}"
        ),
        "Set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or run `az login`; for a \
         virtual machine's identity, set auth.method to managed_identity",
    )
}

fn parse_entra_code(message: &str) -> Option<u32> {
    let (_, remainder) = message.split_once("AADSTS")?;
    remainder.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

fn describe_entra_code(code: u32) -> (&'static str, &'static str) {
    match code {
        7000215 => ("the client secret is wrong", "Use the secret's value, not its id"),
        7000222 => {
            ("the client secret has expired", "Create a new secret for the app registration")
        }
        700016 => ("the tenant has no such application", "Check the client id and the tenant id"),
        90002 | 900023 => ("there is no such tenant", "Check the tenant id and auth.authority"),
        70021 | 700211 | 700212 | 700213 => (
            "no federated credential matches the workload's token",
            "Add one with the cluster's issuer and this service account as its subject",
        ),
        70011 | 500011 | 1002012 => {
            ("the scope does not exist in this cloud", "Check fabric.scope and fabric.kusto_scope")
        }
        53003 => ("Conditional Access blocks it", "Ask an Entra admin to allow this identity"),
        _ => (
            "Microsoft Entra rejected the request",
            "Look the code up at https://login.microsoftonline.com/error",
        ),
    }
}
