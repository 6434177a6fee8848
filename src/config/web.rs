//! `--web.config.file`, in the format of the Prometheus exporter toolkit.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Deserialize;

use super::Error;
use super::scalars::{ParseResult, Text, define_scalars, parse_text};
use super::source::{load_yaml_file, read_text_file};
use super::validator::{Validator, deserialize_and_validate};

/// The response headers that the exporter toolkit allows the file to set.
const ALLOWED_HEADERS: [&str; 5] = [
    "Content-Security-Policy",
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-XSS-Protection",
];

define_scalars! {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    HeaderName(String): "string" = parse_header_name;
    HeaderValue(String): "string" = parse_header_value;
    PasswordHash(Secret): "string" = parse_bcrypt_hash;
}

/// The validated web configuration, including the contents of the PEM files that it references.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WebConfig {
    pub tls: Option<TlsConfig>,
    /// Added to every response.
    pub headers: BTreeMap<String, String>,
    /// The bcrypt hash of each user's password. If empty, basic authentication is disabled.
    pub users: BTreeMap<String, Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsConfig {
    /// The server certificate and its chain.
    pub certificate: Pem,
    pub key: Pem,
    /// `None` if client certificates are not requested.
    pub client_auth: Option<ClientAuthConfig>,
    pub min_version: TlsVersion,
    pub max_version: TlsVersion,
    /// The allowed TLS 1.2 cipher suites, by IANA name. An empty list allows all.
    pub cipher_suites: Vec<String>,
    /// The allowed key exchange groups, in order of preference. An empty list allows all.
    pub curves: Vec<Curve>,
}

/// Settings for verifying client certificates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientAuthConfig {
    pub ca_certificates: Pem,
    /// Whether a client without a certificate is rejected.
    pub is_required: bool,
    /// A certificate must contain one of these host names or addresses. An empty list allows any.
    pub allowed_names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pem {
    /// The configuration key and the file path, for error messages.
    pub origin: String,
    pub text: Secret,
}

/// A string that is redacted in `Debug` output.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// Versions before 1.2 are accepted in the file, but never negotiated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TlsVersion {
    Tls10,
    Tls11,
    Tls12,
    Tls13,
}

/// A key exchange group, named as in Go's `crypto/tls`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Curve {
    CurveP256,
    CurveP384,
    CurveP521,
    X25519,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum ClientAuthType {
    #[default]
    NoClientCert,
    RequestClientCert,
    RequireAnyClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WebConfigFile {
    tls_server_config: Option<TlsSection>,
    http_server_config: HttpSection,
    basic_auth_users: BTreeMap<String, PasswordHash>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpSection {
    /// Accepted so that other exporters can share the file. This server supports only HTTP/1.1.
    #[serde(rename = "http2")]
    _http2: bool,
    headers: BTreeMap<HeaderName, HeaderValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TlsSection {
    cert: Option<String>,
    cert_file: Option<String>,
    key: Option<String>,
    key_file: Option<String>,
    client_auth_type: ClientAuthType,
    client_allowed_sans: Vec<Text>,
    client_ca: Option<String>,
    client_ca_file: Option<String>,
    min_version: Option<TlsVersion>,
    max_version: Option<TlsVersion>,
    cipher_suites: Vec<Text>,
    curve_preferences: Vec<Curve>,
    /// Ignored, as in the exporter toolkit.
    #[serde(rename = "prefer_server_cipher_suites")]
    _prefer_server_cipher_suites: bool,
}

impl WebConfig {
    /// Loads the file at `path`, and the PEM files that it references relative to its directory.
    pub fn from_file(path: &Path) -> Result<Self, Error> {
        let directory = path.parent().unwrap_or(path);
        deserialize_and_validate(load_yaml_file(path)?, |file: WebConfigFile, validator| {
            let headers = file.http_server_config.headers.into_iter();
            let users = file.basic_auth_users.into_iter();
            Self {
                tls: validator.validate_section("tls_server_config", |validator| {
                    file.tls_server_config?.into_config(directory, validator)
                }),
                headers: headers.map(|(name, value)| (name.0, value.0)).collect(),
                users: users.map(|(user, hash)| (user, hash.0)).collect(),
            }
        })
    }
}

impl TlsSection {
    /// Returns `None` only if the file has an error.
    fn into_config(self, directory: &Path, validator: &mut Validator) -> Option<TlsConfig> {
        let min_version = self.min_version.unwrap_or(TlsVersion::Tls12);
        let max_version = self.max_version.unwrap_or(TlsVersion::Tls13);
        if max_version < min_version.max(TlsVersion::Tls12) {
            validator
                .reject_key("max_version", "must be TLS12 or TLS13, and not below `min_version`");
        }
        let is_required = self.client_auth_type == ClientAuthType::RequireAndVerifyClientCert;
        let is_verified =
            is_required || self.client_auth_type == ClientAuthType::VerifyClientCertIfGiven;
        let should_verify = self.client_ca.is_some()
            || self.client_ca_file.is_some()
            || !self.client_allowed_sans.is_empty()
            || self.client_auth_type == ClientAuthType::RequireAnyClientCert;
        if should_verify && !is_verified {
            let message = "would leave client certificates unchecked; give \
                           RequireAndVerifyClientCert or VerifyClientCertIfGiven";
            validator.reject_key("client_auth_type", message);
        }
        let mut validate_pem = |key: &str, text, file_name| {
            load_pem(key, text, file_name, directory)
                .map_err(|message| validator.reject_key(&format!("{key}_file"), message))
                .ok()
        };
        let certificate = validate_pem("cert", self.cert, self.cert_file);
        let key = validate_pem("key", self.key, self.key_file);
        let client_auth = if is_verified {
            Some(ClientAuthConfig {
                ca_certificates: validate_pem("client_ca", self.client_ca, self.client_ca_file)?,
                is_required,
                allowed_names: self.client_allowed_sans.into_iter().map(|name| name.0).collect(),
            })
        } else {
            None
        };
        Some(TlsConfig {
            certificate: certificate?,
            key: key?,
            client_auth,
            min_version,
            max_version,
            cipher_suites: self.cipher_suites.into_iter().map(|name| name.0).collect(),
            curves: self.curve_preferences,
        })
    }
}

/// Loads PEM text from exactly one of `text`, the value of `key`, and `file_name`.
fn load_pem(
    key: &str,
    text: Option<String>,
    file_name: Option<String>,
    directory: &Path,
) -> ParseResult<Pem> {
    match (text, file_name) {
        (Some(text), None) => Ok(Pem { origin: key.to_owned(), text: Secret(text) }),
        (None, Some(file_name)) if file_name.contains("-----BEGIN") => {
            Err(format!("must be a path; set the PEM text in `{key}` instead"))
        }
        (None, Some(file_name)) => {
            let path = directory.join(file_name);
            let text =
                read_text_file(&path).map_err(|message| format!("{} {message}", path.display()))?;
            Ok(Pem { origin: format!("{key}_file {}", path.display()), text: Secret(text) })
        }
        _ => Err(format!("set exactly one of `{key}_file` and `{key}`")),
    }
}

fn parse_header_name(name: &str) -> ParseResult<String> {
    if ALLOWED_HEADERS.iter().any(|allowed_name| allowed_name.eq_ignore_ascii_case(name)) {
        Ok(name.to_owned())
    } else {
        Err(format!("cannot be set; the allowed headers are {}", ALLOWED_HEADERS.join(", ")))
    }
}

fn parse_header_value(text: &str) -> ParseResult<String> {
    if text.contains(|character: char| !character.is_ascii() || character.is_control()) {
        Err("must be one line of ASCII".to_owned())
    } else {
        parse_text(text)
    }
}

/// The error omits `text`, which is often the plaintext password.
fn parse_bcrypt_hash(text: &str) -> ParseResult<Secret> {
    match text.parse::<bcrypt::HashParts>() {
        Ok(_) => Ok(Secret(text.to_owned())),
        Err(_) => Err("is not a bcrypt hash; create one with `htpasswd -nBC 10 \"\"`".to_owned()),
    }
}
