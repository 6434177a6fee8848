//! Authentication against a mock of Entra, through a transport that is restricted to loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use azure_core::http::{AsyncRawResponse, HttpClient, Request};
use fabric_latency_exporter::config::{AuthMethod, Config, is_loopback};
use fabric_latency_exporter::fabric::{self, AuthEnvironment, ErrorKind, FabricClient};
use fabric_latency_exporter::model::{Clock, Interval, Seconds};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::NamedTempFile;

use test_support::mock::*;

const SECRET: &str = "very-secret-value";
const PRINCIPAL_VARIABLES: [(&str, &str); 3] =
    [("AZURE_TENANT_ID", "tenant"), ("AZURE_CLIENT_ID", "client"), ("AZURE_CLIENT_SECRET", SECRET)];

/// Rejects any non-loopback address without opening a socket. The library requires HTTPS, which the
/// mock does not support, so requests are forwarded as plain HTTP.
#[derive(Debug, Default)]
struct LoopbackTransport {
    blocked_hosts: Mutex<Vec<String>>,
}

#[async_trait]
impl HttpClient for LoopbackTransport {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        if !is_loopback(request.url()) {
            self.blocked_hosts.lock().push(request.url().host_str().unwrap().to_owned());
            return Err(azure_core::Error::with_message(
                azure_core::error::ErrorKind::Other,
                "not loopback",
            ));
        }
        let mut request = request.clone();
        request.url_mut().set_scheme("http").unwrap();
        reqwest::Client::builder().no_proxy().build().unwrap().execute_request(&request).await
    }
}

/// One server that mocks both Fabric and Entra. It issues `token-1`, `token-2` and so on, each
/// valid for an hour.
struct MockTenant {
    mock: MockServer,
    is_entra_down: Arc<AtomicBool>,
    revoked_tokens: Arc<Mutex<Vec<&'static str>>>,
    transport: Arc<LoopbackTransport>,
}

impl MockTenant {
    async fn start() -> Self {
        let (is_entra_down, revoked_tokens) =
            (Arc::<AtomicBool>::default(), Arc::<Mutex<Vec<&str>>>::default());
        let (is_down, server_revoked_tokens, mut issued_count) =
            (is_entra_down.clone(), revoked_tokens.clone(), 0);
        let mock = MockServer::start(move |request| match request.path() {
            "/tenant/oauth2/v2.0/token" if is_down.load(Ordering::Relaxed) => {
                build_response(501, "{}")
            }
            "/tenant/oauth2/v2.0/token" => {
                issued_count += 1;
                respond_ok(
                    json!({"access_token": format!("token-{issued_count}"), "expires_in": 3600}),
                )
            }
            _ if server_revoked_tokens
                .lock()
                .iter()
                .any(|token| request.get_header("authorization").contains(token)) =>
            {
                respond_error(401, "TokenExpired")
            }
            "/v2/rest/query" => respond_ok(build_kusto_response(&[])),
            _ => respond_ok(build_page([])),
        });
        Self { mock: mock.await, is_entra_down, revoked_tokens, transport: Arc::default() }
    }

    fn create_client(
        &self,
        variables: &[(&str, &str)],
        configure: impl FnOnce(&mut Config),
    ) -> fabric::Result<FabricClient> {
        let mut config = self.mock.build_config();
        config.auth.token_file = None;
        config.auth.authority = Some(self.mock.url.replace("http:", "https:").parse().unwrap());
        configure(&mut config);
        let environment = AuthEnvironment {
            variables: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            transport: Some(self.transport.clone()),
        };
        FabricClient::with_auth_environment(
            fabric::ClientConfig::from_config(&config),
            Clock::Manual(self.mock.clock.clone()),
            environment,
        )
    }

    fn create_principal_client(&self) -> FabricClient {
        self.create_client(&PRINCIPAL_VARIABLES, |_| {}).unwrap()
    }

    fn advance_minutes(&self, minutes: u64) {
        self.mock.clock.set(self.mock.clock.now() + Seconds::from_minutes(minutes));
    }

    /// Returns the form bodies of the token requests.
    fn list_token_requests(&self) -> Vec<String> {
        let token_requests = self
            .mock
            .list_requests()
            .into_iter()
            .filter(|request| request.path().ends_with("/token"));
        token_requests.map(|request| String::from_utf8(request.body.into()).unwrap()).collect()
    }

    fn list_used_tokens(&self) -> Vec<String> {
        let requests = self.mock.list_requests();
        requests
            .iter()
            .filter_map(|request| request.get_header("authorization").strip_prefix("Bearer "))
            .map(Into::into)
            .collect()
    }
}

#[tokio::test]
async fn concurrent_callers_share_one_token_per_audience() {
    let tenant = MockTenant::start().await;
    let fabric = tenant.create_principal_client();
    try_join_all((0..5).map(|_| fabric.list_workspaces())).await.unwrap();
    fabric
        .query_job_events(&tenant.mock.build_database(), WORKSPACE, Interval::UNBOUNDED)
        .await
        .unwrap();

    assert_eq!(tenant.list_used_tokens(), [vec!["token-1"; 5], vec!["token-2"]].concat());
    let [fabric_request, kusto_request] = tenant.list_token_requests().try_into().unwrap();
    assert!(fabric_request.contains(&format!("client_id=client&client_secret={SECRET}")));
    assert!(fabric_request.ends_with("scope=https%3A%2F%2Fapi.fabric.microsoft.com%2F.default"));
    assert!(kusto_request.ends_with("scope=https%3A%2F%2Fkusto.kusto.windows.net%2F.default"));
}

#[tokio::test]
async fn token_is_refreshed_at_half_its_lifetime() {
    let tenant = MockTenant::start().await;
    let fabric = tenant.create_principal_client();
    for minutes in [0, 29, 2] {
        tenant.advance_minutes(minutes);
        fabric.list_workspaces().await.unwrap();
    }
    assert_eq!(tenant.list_used_tokens(), ["token-1", "token-1", "token-2"]);
}

#[tokio::test]
async fn cached_token_is_used_until_expiry_while_entra_is_down() {
    let tenant = MockTenant::start().await;
    let fabric = tenant.create_principal_client();
    fabric.list_workspaces().await.unwrap();
    tenant.is_entra_down.store(true, Ordering::Relaxed);
    tenant.advance_minutes(59);
    for _ in 0..3 {
        fabric.list_workspaces().await.unwrap();
    }
    assert_eq!(
        tenant.list_token_requests().len(),
        2,
        "a failed refresh is not retried on every request"
    );

    tenant.advance_minutes(2);
    let error = fabric.list_workspaces().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SignIn);
    assert!(error.to_string().contains("answered 501"), "{error}");

    tenant.is_entra_down.store(false, Ordering::Relaxed);
    tenant.advance_minutes(1);
    fabric.list_workspaces().await.unwrap();
    assert_eq!(tenant.list_used_tokens(), [vec!["token-1"; 4], vec!["token-2"]].concat());
}

#[tokio::test]
async fn revoked_token_is_replaced_once() {
    let tenant = MockTenant::start().await;
    tenant.revoked_tokens.lock().push("token-1");
    tenant.create_principal_client().list_workspaces().await.unwrap();
    assert_eq!(tenant.list_used_tokens(), ["token-1", "token-2"]);
}

#[tokio::test]
async fn persistent_401_does_not_repeat_token_requests() {
    let tenant = MockTenant::start().await;
    tenant.revoked_tokens.lock().push("token-");
    let fabric = tenant.create_principal_client();
    for _ in 0..5 {
        assert_eq!(fabric.list_workspaces().await.unwrap_err().kind(), ErrorKind::SignIn);
    }
    assert_eq!((tenant.list_token_requests().len(), tenant.list_used_tokens().len()), (2, 6));
}

#[tokio::test]
async fn workload_identity_sends_the_latest_federated_token() {
    let tenant = MockTenant::start().await;
    let file = NamedTempFile::new().unwrap();
    let variables = [
        PRINCIPAL_VARIABLES[0],
        PRINCIPAL_VARIABLES[1],
        ("AZURE_FEDERATED_TOKEN_FILE", file.path().to_str().unwrap()),
    ];
    let fabric = tenant.create_client(&variables, |_| {}).unwrap();
    for assertion in ["first", "rotated"] {
        std::fs::write(&file, assertion).unwrap();
        fabric.list_workspaces().await.unwrap();
        assert!(
            tenant
                .list_token_requests()
                .pop()
                .unwrap()
                .contains(&format!("client_assertion={assertion}&"))
        );
        tenant.advance_minutes(45);
    }
}

#[tokio::test]
async fn secret_file_overrides_variable_and_is_reread() {
    let tenant = MockTenant::start().await;
    let file = NamedTempFile::new().unwrap();
    let use_secret_file =
        |config: &mut Config| config.auth.client_secret_file = Some(file.path().into());
    let fabric = tenant.create_client(&PRINCIPAL_VARIABLES, use_secret_file).unwrap();
    for secret in ["first", "rotated"] {
        std::fs::write(&file, format!("{secret}\r\n")).unwrap();
        fabric.list_workspaces().await.unwrap();
        assert!(
            tenant
                .list_token_requests()
                .pop()
                .unwrap()
                .contains(&format!("client_secret={secret}&"))
        );
        tenant.advance_minutes(45);
    }
}

/// Tests only the selection of the method: none of these clients requests a token.
#[tokio::test]
async fn auto_method_follows_variables_and_never_defaults_to_managed_identity() {
    let tenant = MockTenant::start().await;
    let endpoint_variable = ("IDENTITY_ENDPOINT", "http://127.0.0.1:1");
    let federated_token_variable = ("AZURE_FEDERATED_TOKEN_FILE", "/token");
    let cases: [(&[_], _); 7] = [
        (
            &[
                PRINCIPAL_VARIABLES[0],
                PRINCIPAL_VARIABLES[1],
                PRINCIPAL_VARIABLES[2],
                federated_token_variable,
            ],
            AuthMethod::ClientSecret,
        ),
        (
            &[PRINCIPAL_VARIABLES[0], PRINCIPAL_VARIABLES[1], federated_token_variable],
            AuthMethod::WorkloadIdentity,
        ),
        (&[endpoint_variable, ("IDENTITY_HEADER", "x")], AuthMethod::ManagedIdentity),
        (&[endpoint_variable], AuthMethod::AzureCli),
        (&[PRINCIPAL_VARIABLES[0], PRINCIPAL_VARIABLES[1]], AuthMethod::AzureCli),
        (&[("AZURE_CLIENT_SECRET", "")], AuthMethod::AzureCli),
        (&[], AuthMethod::AzureCli),
    ];
    for (variables, expected) in cases {
        assert_eq!(
            tenant.create_client(variables, |_| {}).unwrap().auth_method(),
            expected,
            "{variables:?}"
        );
    }
}

#[tokio::test]
async fn incomplete_credential_error_names_the_missing_setting() {
    let error =
        MockTenant::start().await.create_client(&PRINCIPAL_VARIABLES[1..], |_| {}).unwrap_err();
    assert_eq!(
        error.to_diagnostic().cause,
        "Sign-in by client_secret lacks AZURE_TENANT_ID (or auth.tenant_id)"
    );
}

#[tokio::test]
async fn authority_host_variable_selects_the_token_endpoint() {
    let tenant = MockTenant::start().await;
    let variables =
        [&PRINCIPAL_VARIABLES[..], &[("AZURE_AUTHORITY_HOST", "https://login.example.invalid")]]
            .concat();
    let fabric = tenant.create_client(&variables, |config| config.auth.authority = None).unwrap();
    fabric.sign_in().await.unwrap_err();
    assert_eq!(tenant.transport.blocked_hosts.lock().first().unwrap(), "login.example.invalid");
}

#[tokio::test]
async fn invalid_secret_error_does_not_quote_the_secret() {
    let mut tenant = MockTenant::start().await;
    let description = format!("AADSTS7000215: Invalid client secret {SECRET}.\r\nTrace ID: 1");
    tenant.mock =
        MockServer::start(move |_| build_response(401, json!({"error_description": description})))
            .await;
    let fabric = tenant.create_principal_client();
    let error = fabric.list_workspaces().await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "Sign-in by client_secret failed: the client secret is wrong (AADSTS7000215). \
         Use the secret's value, not its id"
    );
    assert!(!format!("{fabric:?} {error:?}").contains(SECRET));
}

#[tokio::test]
async fn token_file_is_reread_after_rewrites_in_any_encoding() {
    let mock = MockServer::start_with_body(build_page([])).await;
    let fabric = mock.create_client();
    let utf16_bytes = Vec::from_iter("\u{feff}third\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for contents in [b"first\n", &b""[..], b"Bearer other", &utf16_bytes] {
        std::fs::write(&mock.token_file, contents).unwrap();
        fabric.list_workspaces().await.unwrap();
    }
    let headers = Vec::from_iter(
        mock.list_requests().iter().map(|request| request.get_header("authorization").to_owned()),
    );
    assert_eq!(headers, ["Bearer first", "Bearer first", "Bearer other", "Bearer third"]);
}

#[tokio::test]
async fn invalid_token_file_error_does_not_quote_its_contents() {
    let mock = MockServer::start_with_body(build_page([])).await;
    std::fs::write(&mock.token_file, format!("{{\n  \"accessToken\": \"{SECRET}\"\n}}")).unwrap();
    let error = mock.create_client().list_workspaces().await.unwrap_err().to_string();
    assert!(error.contains("must contain one token") && !error.contains(SECRET), "{error}");
    assert!(mock.list_requests().is_empty());
}

#[tokio::test]
async fn reload_keeps_only_tokens_whose_identity_and_scope_are_unchanged() {
    let cases: [(fn(&mut Config), _); 4] = [
        (|config| config.fabric.requests_per_minute = 600, ["token-1", "token-2"]),
        (|config| config.auth.client_id = Some("other".into()), ["token-3", "token-4"]),
        (|config| config.fabric.scope = "api://other/.default".into(), ["token-3", "token-2"]),
        (
            |config| config.fabric.kusto_scope = "api://other/.default".into(),
            ["token-1", "token-3"],
        ),
    ];
    for (configure, expected) in cases {
        let tenant = MockTenant::start().await;
        let use_both_tokens = async |fabric: &FabricClient| {
            fabric.list_workspaces().await.unwrap();
            fabric
                .query_job_events(&tenant.mock.build_database(), WORKSPACE, Interval::UNBOUNDED)
                .await
                .unwrap();
        };
        let previous_client = tenant.create_principal_client();
        use_both_tokens(&previous_client).await;
        use_both_tokens(
            &tenant
                .create_client(&PRINCIPAL_VARIABLES, configure)
                .unwrap()
                .with_state_from(&previous_client),
        )
        .await;
        assert_eq!(tenant.list_used_tokens()[2..], expected);
    }
}
