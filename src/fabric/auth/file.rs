//! A token file that another process refreshes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use reqwest::header::HeaderValue;

use crate::fabric::{Error, ErrorKind, Result};

/// Far larger than any token or secret.
const MAX_FILE_SIZE: u64 = 64 << 10;

pub(in crate::fabric) struct TokenFile {
    path: PathBuf,
    /// The fallback while the file is being rewritten.
    last_valid_token: Mutex<Option<HeaderValue>>,
}

impl TokenFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, last_valid_token: Mutex::default() }
    }

    pub(super) fn copy_token_from(&self, previous_file: &Self) {
        let token = previous_file.last_valid_token.lock().clone();
        *self.last_valid_token.lock() = token;
    }

    /// Reads the file on every request: it is cheap, and unlike a modification time it cannot miss
    /// a change.
    pub(super) fn get_bearer_header(&self) -> Result<HeaderValue> {
        let result = read_secret(&self.path).and_then(|text| {
            let token = text.trim_prefix("Bearer ").trim_matches('"');
            super::build_bearer_header(token)
                .ok_or_else(|| "the file must contain one token on one line".to_owned())
        });
        let mut last_valid_token = self.last_valid_token.lock();
        match result {
            Ok(header) => Ok(last_valid_token.insert(header).clone()),
            Err(reason) => last_valid_token.clone().ok_or_else(|| {
                Error::new(
                    ErrorKind::SignIn,
                    format!("auth.token_file {} cannot be used: {reason}", self.path.display()),
                    "Write a bearer token to the file, such as the output of `az account get-access-token --resource \
                     https://api.fabric.microsoft.com --query accessToken -o tsv`",
                )
            }),
        }
    }
}

/// Returns the trimmed text of `path`, which may be UTF-8 or PowerShell's UTF-16.
pub(super) fn read_secret(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let result =
        File::open(path).and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes));
    if result.map_err(|error| error.to_string())? as u64 > MAX_FILE_SIZE {
        return Err(format!("the file is larger than {MAX_FILE_SIZE} bytes"));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    match text.trim() {
        "" => Err("the file is empty".to_owned()),
        secret => Ok(secret.to_owned()),
    }
}
