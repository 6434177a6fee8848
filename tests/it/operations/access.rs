//! TLS, client certificates and basic authentication.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::{Certificate, Client, Identity};
use serde_json::json;

use super::{parse_startup_error, start_simulator};
use test_support::process::{ExporterProcess, TestDirectory, wait_until};
use test_support::prometheus::{Prometheus, build_scrape_config};

const WEB_CONFIG: &str = "--web.config.file=web.yaml";
const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
const PASSWORD: &str = "pass:word that must stay secret";

struct CertificateAuthority(CertifiedIssuer<'static, KeyPair>);

impl CertificateAuthority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Returns a certificate for `name` and its private key, as PEM.
    fn issue_certificate(&self, name: &str) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([name.to_owned()]).unwrap();
        [params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }

    fn write_server_files(&self, directory: &TestDirectory) {
        let [certificate, key] = self.issue_certificate("127.0.0.1");
        directory.write_file("server.crt", certificate);
        directory.write_file("server.key", key);
        directory.write_file("ca.crt", self.0.pem());
    }

    fn build_client(&self, identity: Option<[String; 2]>) -> Client {
        let root = Certificate::from_pem(self.0.pem().as_bytes()).unwrap();
        let builder = Client::builder().no_proxy().tls_certs_only([root]);
        let identity = identity.map(|pem| Identity::from_pem(pem.concat().as_bytes()).unwrap());
        identity
            .into_iter()
            .fold(builder, |builder, identity| builder.identity(identity))
            .build()
            .unwrap()
    }
}

fn build_users_yaml(password: &str) -> String {
    format!("basic_auth_users:\n  scraper: {}\n", bcrypt::hash(password, 4).unwrap())
}

/// Returns the status of an HTTPS GET, or `None` if the handshake fails.
async fn fetch_status(
    client: &Client,
    exporter: &ExporterProcess,
    path: &str,
    credentials: Option<(&str, &str)>,
) -> Option<u16> {
    let mut request = client.get(format!("https://{}{path}", exporter.address));
    if let Some((user, password)) = credentials {
        request = request.basic_auth(user, Some(password));
    }
    request.send().await.ok().map(|response| response.status().as_u16())
}

#[tokio::test]
async fn all_routes_except_probes_return_401_without_password() {
    let (simulator, authority) = (start_simulator(1).await, CertificateAuthority::new());
    let directory = TestDirectory::new(simulator.url(), "");
    authority.write_server_files(&directory);
    let headers = "http_server_config: {http2: true, headers: {X-Frame-Options: sameorigin}}";
    directory.write_file("web.yaml", format!("{TLS}{}{headers}", build_users_yaml(PASSWORD)));
    let flags = [WEB_CONFIG, "--web.external-url=https://example.com/fabric", "--log.level=trace"];
    let exporter = directory.start_exporter(&flags).await;
    let client = authority.build_client(None);
    let fetch_path_status = async |path: &str, credentials| {
        fetch_status(&client, &exporter, path, credentials).await.unwrap()
    };

    // Authenticate first, to show that a cached password does not authorize other clients.
    let protected_paths =
        ["/", "/index.json", "/runbooks", "/metrics", "/fabric", "/fabric/metrics"];
    for path in protected_paths {
        assert_eq!(fetch_path_status(path, Some(("scraper", PASSWORD))).await, 200, "{path}");
    }
    for path in
        protected_paths.iter().chain(&["/-/reload", "/runs/x", "/pipelines/x", "/-/ready/x"])
    {
        for credentials in [None, Some(("scraper", "wrong")), Some(("stranger", PASSWORD))] {
            assert_eq!(
                fetch_path_status(path, credentials).await,
                401,
                "{path} as {credentials:?}"
            );
        }
    }
    for path in ["/-/healthy", "/-/ready", "/fabric/-/ready"] {
        assert_eq!(fetch_path_status(path, None).await, 200, "{path}");
    }

    let response = client.get(format!("https://{}/", exporter.address)).send().await.unwrap();
    assert!(response.headers()["www-authenticate"].as_bytes().starts_with(b"Basic"));
    assert_eq!(response.headers()["x-frame-options"], "sameorigin");
    assert!(
        client.get(exporter.build_url("/metrics")).send().await.is_err(),
        "plain HTTP was served"
    );
    assert!(!exporter.read_log().contains("must stay secret"));
}

#[tokio::test]
async fn certificates_and_passwords_rotate_but_cannot_be_disabled_at_runtime() {
    let (simulator, old_authority, new_authority) =
        (start_simulator(0).await, CertificateAuthority::new(), CertificateAuthority::new());
    let directory = TestDirectory::new(simulator.url(), "");
    old_authority.write_server_files(&directory);
    directory.write_file("web.yaml", format!("{TLS}{}", build_users_yaml("old")));
    let exporter = directory.start_exporter(&[WEB_CONFIG]).await;
    let fetch_metrics_status = async |authority: &CertificateAuthority, password| {
        fetch_status(
            &authority.build_client(None),
            &exporter,
            "/metrics",
            Some(("scraper", password)),
        )
        .await
    };
    assert_eq!(
        (
            fetch_metrics_status(&old_authority, "old").await,
            fetch_metrics_status(&new_authority, "old").await
        ),
        (Some(200), None)
    );

    new_authority.write_server_files(&directory);
    directory.write_file("web.yaml", format!("{TLS}{}", build_users_yaml("new")));
    wait_until("the rotation", async || {
        fetch_metrics_status(&new_authority, "new").await.filter(|&status| status == 200)
    })
    .await;
    assert_eq!(
        (
            fetch_metrics_status(&new_authority, "old").await,
            fetch_metrics_status(&old_authority, "new").await
        ),
        (Some(401), None)
    );

    directory.write_file("web.yaml", TLS);
    wait_until("the reload error", async || exporter.read_log().find("needs a restart")).await;
    assert_eq!(
        (
            fetch_metrics_status(&new_authority, "old").await,
            fetch_metrics_status(&new_authority, "new").await
        ),
        (Some(401), Some(200))
    );
}

#[tokio::test]
async fn client_certificate_must_have_trusted_issuer_and_allowed_name() {
    let (simulator, authority) = (start_simulator(0).await, CertificateAuthority::new());
    let directory = TestDirectory::new(simulator.url(), "");
    authority.write_server_files(&directory);
    let client_auth_yaml = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n  \
                   client_allowed_sans: [prometheus.test]\n  max_version: TLS12\n  \
                   cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]\n  \
                   curve_preferences: [CurveP256]";
    directory.write_file("web.yaml", format!("{TLS}{client_auth_yaml}"));
    let exporter = directory.start_exporter(&[WEB_CONFIG]).await;
    for (identity, expected) in [
        (Some(authority.issue_certificate("prometheus.test")), Some(200)),
        (Some(authority.issue_certificate("laptop.test")), None),
        (Some(CertificateAuthority::new().issue_certificate("prometheus.test")), None),
        (None, None),
    ] {
        assert_eq!(
            fetch_status(&authority.build_client(identity), &exporter, "/metrics", None).await,
            expected
        );
    }
}

#[tokio::test]
async fn invalid_web_config_fails_startup_with_one_error_line() {
    let (simulator, authority) = (start_simulator(0).await, CertificateAuthority::new());
    let directory = TestDirectory::new(simulator.url(), "");
    authority.write_server_files(&directory);
    directory.write_file("other.key", &authority.issue_certificate("other")[1]);
    for (web_config, expected) in [
        (TLS.replace("server.crt", "absent.crt"), "absent.crt cannot be read"),
        (TLS.replace("server.crt", "token"), "cert_file token contains no PEM certificate"),
        (
            TLS.replace("server.key", "token"),
            "key_file token contains no unencrypted PEM private key",
        ),
        (TLS.replace("server.key", "other.key"), "do not match"),
        (format!("{TLS}  client_ca_file: ca.crt"), "would leave client certificates unchecked"),
        (format!("basic_auth_users: {{me: {}}}", TestDirectory::TOKEN), "me: is not a bcrypt hash"),
        ("basic_auth_user: {}".to_owned(), "did you mean `basic_auth_users`?"),
    ] {
        directory.write_file("web.yaml", web_config);
        let (message, status) = parse_startup_error(directory.run_command(&[WEB_CONFIG]).await);
        assert!(
            message.contains("web.yaml") && message.contains(expected) && status == 64,
            "{message}"
        );
        assert!(!message.contains(TestDirectory::TOKEN), "{message}");
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: .ci/run installs it"]
async fn prometheus_scrapes_over_tls_with_a_password() {
    let (simulator, authority) = (start_simulator(2).await, CertificateAuthority::new());
    let directory = TestDirectory::new(simulator.url(), "");
    authority.write_server_files(&directory);
    directory.write_file("web.yaml", format!("{TLS}{}", build_users_yaml(PASSWORD)));
    let exporter = directory.start_exporter(&[WEB_CONFIG]).await;

    let mut config = build_scrape_config(&[exporter.address]);
    let mut anonymous_job = config["scrape_configs"][0].take();
    anonymous_job["scheme"] = json!("https");
    anonymous_job["tls_config"] = json!({"ca_file": directory.join_path("ca.crt")});
    let mut authenticated_job = anonymous_job.clone();
    authenticated_job["job_name"] = json!("with");
    authenticated_job["basic_auth"] = json!({"username": "scraper", "password": PASSWORD});
    config["scrape_configs"] = json!([authenticated_job, anonymous_job]);

    let prometheus = Prometheus::start(&config.to_string(), None).await;
    prometheus.wait_for_series(r#"count(fabric_pipeline_info{job="with"}) == 2"#).await;
    prometheus.wait_for_series(r#"up{job!="with"} == 0"#).await;
    wait_until("the 401 response", async || {
        let targets = prometheus.call_api("targets", &[]).await.to_string();
        targets.contains("401 Unauthorized").then_some(())
    })
    .await;
}
