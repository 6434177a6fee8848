//! The host allowlist, redirects, proxies and certificates.

use std::sync::Arc;

use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::fabric::{ClientConfig, Database, ErrorKind, FabricClient};
use fabric_latency_exporter::model::{Clock, Interval};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::check::CommandOutput;
use test_support::mock::*;
use test_support::process::TestDirectory;

/// Starts a second server under the host name `localhost`, which differs from `127.0.0.1`.
async fn start_other_host(body: serde_json::Value) -> MockServer {
    let mut mock = MockServer::start_with_body(body).await;
    mock.url = mock.url.replace("127.0.0.1", "localhost");
    mock
}

#[tokio::test]
async fn redirect_is_not_followed() {
    let other_host = start_other_host(build_page([])).await;
    let location = other_host.url.clone();
    let mock =
        MockServer::start(move |_| with_header(build_response(307, ""), "location", &location))
            .await;
    assert_eq!(
        mock.create_client().list_workspaces().await.unwrap_err().kind(),
        ErrorKind::Rejected
    );
    assert!(other_host.list_requests().is_empty());
}

#[tokio::test]
async fn only_the_query_of_a_continuation_uri_is_used() {
    let other_host = start_other_host(build_page([])).await;
    let next_uri = format!("{}/v1/other?continuationToken=2", other_host.url);
    let mock = MockServer::start_with_sequence([
        respond_ok(json!({"value": [], "continuationUri": next_uri})),
        respond_ok(build_page([])),
    ])
    .await;
    mock.create_client().list_workspaces().await.unwrap();
    assert_eq!(mock.list_requests()[1].uri, "/v1/workspaces?continuationToken=2");
    assert!(other_host.list_requests().is_empty());
}

#[tokio::test]
async fn eventhouse_on_another_host_requires_trusted_hosts() {
    let other_host = start_other_host(build_kusto_response(&[])).await;
    let database_item =
        json!({"id": build_id(1), "properties": {"queryServiceUri": other_host.url}});
    let mock = MockServer::start_with_body(build_page([database_item])).await;
    let database =
        Database::from(&mock.create_client().list_kql_databases(WORKSPACE).await.unwrap()[0]);

    let error = mock
        .create_client()
        .query_job_events(&database, WORKSPACE, Interval::UNBOUNDED)
        .await
        .unwrap_err();
    assert!(error.to_diagnostic().remedy.contains("fabric.trusted_hosts"), "{error}");
    assert!(other_host.list_requests().is_empty());

    let trusting_client =
        mock.create_client_with(|config| config.fabric.trusted_hosts = vec!["localhost".into()]);
    trusting_client.query_job_events(&database, WORKSPACE, Interval::UNBOUNDED).await.unwrap();
    assert_eq!(
        other_host.list_requests()[0].get_header("authorization"),
        format!("Bearer {TOKEN}")
    );
}

#[tokio::test]
async fn private_link_is_used_only_if_enabled_and_trusted() {
    for (is_enabled, is_trusted, expected_request_count) in
        [(false, true, 0), (true, false, 0), (true, true, 1)]
    {
        let private_link = start_other_host(build_page([])).await;
        let mock = MockServer::start_with_body(build_page([
            json!({"id": WORKSPACE, "apiEndpoint": private_link.url}),
        ]))
        .await;
        let fabric = mock.create_client_with(|config| {
            config.fabric.workspace_endpoints = is_enabled;
            config.fabric.trusted_hosts.extend(is_trusted.then(|| "localhost".to_owned()));
        });
        fabric.list_workspaces().await.unwrap();
        assert_eq!(fabric.list_pipelines(WORKSPACE).await.is_ok(), is_trusted);
        assert_eq!(private_link.list_requests().len(), expected_request_count);
        let preference = is_enabled.then_some("preferWorkspaceSpecificEndpoints=true");
        assert_eq!(mock.list_requests()[0].uri.query(), preference);
    }
}

/// A TLS terminator with a self-signed certificate in front of a mock. As a proxy, it terminates
/// every CONNECT itself regardless of the host, so no traffic leaves the machine.
struct TlsFrontend {
    address: String,
    ca_file: NamedTempFile,
    connect_requests: Arc<Mutex<Vec<String>>>,
    _server: AbortOnDropHandle<()>,
}

impl TlsFrontend {
    async fn start(backend: &MockServer, is_proxy: bool) -> Self {
        let certified_key =
            rcgen::generate_simple_self_signed(["127.0.0.1".into(), "fabric.invalid".into()])
                .unwrap();
        let ca_file = NamedTempFile::new().unwrap();
        std::fs::write(&ca_file, certified_key.cert.pem()).unwrap();
        let key = PrivateKeyDer::try_from(certified_key.signing_key.serialize_der()).unwrap();
        let tls = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certified_key.cert.into()], key);
        let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let connect_requests = Arc::<Mutex<Vec<String>>>::default();
        let (request_log, backend_address) =
            (connect_requests.clone(), backend.url.replace("http://", ""));
        let server = tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                if is_proxy {
                    let mut head = String::new();
                    while !head.ends_with("\r\n\r\n") {
                        head.push(client.read_u8().await.unwrap().into());
                    }
                    request_log.lock().push(head);
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                }
                if let Ok(mut client) = tls.accept(client).await {
                    let mut backend_stream = TcpStream::connect(&backend_address).await.unwrap();
                    tokio::spawn(async move {
                        copy_bidirectional(&mut client, &mut backend_stream).await
                    });
                }
            }
        });
        Self { address, ca_file, connect_requests, _server: AbortOnDropHandle::new(server) }
    }

    fn configure_proxy(&self, config: &mut Config) {
        let yaml = format!("fabric: {{proxy: 'http://user:password@{}'}}", self.address);
        config.fabric.proxy = Config::from_yaml(&yaml).unwrap().fabric.proxy;
    }
}

#[tokio::test]
async fn private_certificate_is_trusted_only_with_ca_file() {
    let mock = MockServer::start_with_body(build_page([])).await;
    let frontend = TlsFrontend::start(&mock, false).await;
    let create_client = |ca_file| {
        mock.create_client_with(|config| {
            config.fabric.api_url = format!("https://{}", frontend.address).parse().unwrap();
            config.fabric.ca_file = ca_file;
        })
    };
    let error = create_client(None).list_workspaces().await.unwrap_err().to_string();
    assert!(error.contains("certificate") && error.contains("fabric.ca_file"), "{error}");
    assert!(mock.list_requests().is_empty());
    create_client(Some(frontend.ca_file.path().into())).list_workspaces().await.unwrap();
}

#[tokio::test]
async fn ca_file_without_a_certificate_fails_client_creation() {
    let mock = MockServer::start_with_body("").await;
    let mut config = mock.build_config();
    config.fabric.ca_file = Some(mock.token_file.path().into());
    let error = FabricClient::new(ClientConfig::from_config(&config), Clock::System)
        .unwrap_err()
        .to_string();
    assert!(error.contains("contains no PEM certificate") && !error.contains(TOKEN), "{error}");
}

#[tokio::test]
async fn proxy_tunnels_requests_without_receiving_the_token() {
    let mock = MockServer::start_with_body(build_page([])).await;
    let proxy = TlsFrontend::start(&mock, true).await;
    let fabric = mock.create_client_with(|config| {
        config.fabric.api_url = "https://fabric.invalid".parse().unwrap();
        config.fabric.ca_file = Some(proxy.ca_file.path().into());
        proxy.configure_proxy(config);
    });
    fabric.list_workspaces().await.unwrap();
    let [connect_request] = proxy.connect_requests.lock().clone().try_into().unwrap();
    assert!(connect_request.starts_with("CONNECT fabric.invalid:443 "), "{connect_request}");
    assert!(
        connect_request.contains("Basic dXNlcjpwYXNzd29yZA==") && !connect_request.contains(TOKEN),
        "{connect_request}"
    );
    assert_eq!(mock.list_requests()[0].get_header("authorization"), format!("Bearer {TOKEN}"));
}

#[tokio::test]
async fn loopback_requests_bypass_the_proxy() {
    let mock = MockServer::start_with_body(build_page([])).await;
    let proxy = TlsFrontend::start(&mock, true).await;
    mock.create_client_with(|config| proxy.configure_proxy(config))
        .list_workspaces()
        .await
        .unwrap();
    assert!(proxy.connect_requests.lock().is_empty());
}

#[tokio::test]
async fn token_request_uses_proxy_and_ca_file_and_logs_no_secret() {
    let token = json!({"access_token": TOKEN, "expires_in": 3600});
    let mock = MockServer::start_with_sequence([
        respond_ok(token),
        respond_error(403, "InsufficientPrivileges"),
    ])
    .await;
    let proxy = TlsFrontend::start(&mock, true).await;
    let directory = TestDirectory::new(&mock.url, "");
    let config = json!({
        "fabric": {"api_url": mock.url, "ca_file": proxy.ca_file.path(), "proxy": format!("http://user:{MARKER}@{}", proxy.address)},
        "auth": {"authority": "https://fabric.invalid", "tenant_id": "tenant", "client_id": "client"},
    });
    directory.write_file("config.yaml", config.to_string());
    let mut command = directory.build_command(&["check", "--log.level=trace"]);
    let output = command.env("AZURE_CLIENT_SECRET", MARKER).output().await.unwrap();

    let output = CommandOutput::from_output(output, 1);
    output
        .assert_contains("Credentials: ok (token acquired with client_secret)")
        .assert_contains("request failed");
    assert!(!output.0.contains(MARKER) && !output.0.contains(TOKEN), "{}", output.0);
    assert_eq!(proxy.connect_requests.lock().len(), 1);
    assert_eq!(mock.list_requests()[0].path(), "/tenant/oauth2/v2.0/token");
}
