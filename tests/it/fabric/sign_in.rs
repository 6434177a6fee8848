//! The credentials that depend on the process environment, tested through the binary.
//!
//! `PATH` contains only the test's own directory, and the identity endpoint is a mock on loopback.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::check::CommandOutput;
use test_support::mock::*;
use test_support::process::TestDirectory;

/// Runs `check` with only `variables` as credentials. The tenant is empty, so the exit status is 1.
async fn run_check(
    mock: &MockServer,
    cli_script: Option<&str>,
    variables: &[(&str, &str)],
) -> CommandOutput {
    let directory = TestDirectory::new(&mock.url, "");
    directory.write_file("config.yaml", format!("fabric: {{api_url: '{}'}}", mock.url));
    if let Some(script) = cli_script {
        directory.write_file("az", format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(directory.join_path("az"), PermissionsExt::from_mode(0o700))
            .unwrap();
    }
    let mut command = directory.build_command(&["check", "--log.level=debug"]);
    command.env("PATH", directory.join_path("")).envs(variables.iter().copied());
    CommandOutput::from_output(command.output().await.unwrap(), 1)
}

#[tokio::test]
async fn missing_credentials_error_lists_the_attempted_methods() {
    let mock = MockServer::start_with_body(build_page([])).await;
    (run_check(&mock, None, &[]).await)
        .assert_contains(
            "No credentials were found. Tried: auth.token_file (not set), AZURE_CLIENT_SECRET",
        )
        .assert_contains("the Azure CLI, which is not installed")
        .assert_contains("set auth.method to managed_identity");
    let signed_out = "echo \"Please run 'az login' to setup account.\" >&2; exit 1";
    run_check(&mock, Some(signed_out), &[])
        .await
        .assert_contains("the Azure CLI, which is not signed in");
    assert!(mock.list_requests().is_empty());
}

#[tokio::test]
async fn azure_cli_is_the_fallback_credential() {
    let mock = MockServer::start_with_body(build_page([])).await;
    let cli_script = r#"echo "{\"accessToken\": \"cli:$6\", \"expires_on\": 4000000000, \"tokenType\": \"Bearer\"}""#;
    let output = run_check(&mock, Some(cli_script), &[]).await;
    output.assert_contains("Credentials: ok (token acquired with azure_cli)");
    assert_eq!(
        mock.list_requests()[0].get_header("authorization"),
        "Bearer cli:https://api.fabric.microsoft.com/.default"
    );
    assert!(!output.0.contains("cli:https"));
}

#[tokio::test]
async fn managed_identity_token_is_requested_from_identity_endpoint() {
    let token = json!({"access_token": TOKEN, "expires_on": "4000000000", "token_type": "Bearer", "resource": ""});
    let mock =
        MockServer::start_with_sequence([respond_ok(token), respond_ok(build_page([]))]).await;
    let endpoint = format!("{}/identity", mock.url);
    let variables = [
        ("IDENTITY_ENDPOINT", &*endpoint),
        ("IDENTITY_HEADER", MARKER),
        ("AZURE_CLIENT_ID", "assigned"),
    ];
    let output = run_check(&mock, None, &variables).await;
    output.assert_contains("Credentials: ok (token acquired with managed_identity)");
    assert!(!output.0.contains(TOKEN) && !output.0.contains(MARKER));

    let [token_request, api_request] = mock.list_requests().try_into().unwrap();
    assert_eq!(token_request.get_header("x-identity-header"), MARKER);
    assert!(
        token_request.uri.query().unwrap().ends_with("api.fabric.microsoft.com&client_id=assigned")
    );
    assert_eq!(api_request.get_header("authorization"), format!("Bearer {TOKEN}"));
}
