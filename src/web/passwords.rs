//! Verifies basic authentication passwords against bcrypt hashes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use crate::config::web::Secret;

/// bcrypt is slow by design, so verified passwords are cached and verifications run one at a time
/// on a blocking thread. They delay neither polling nor a client whose password is cached.
pub struct PasswordVerifier {
    hashes: BTreeMap<String, Secret>,
    /// The SHA-256 digest of each user's last verified password.
    verified_digests: Mutex<HashMap<String, [u8; 32]>>,
    semaphore: Arc<Semaphore>,
}

impl PasswordVerifier {
    pub fn new(hashes: BTreeMap<String, Secret>) -> Self {
        Self { hashes, verified_digests: Mutex::default(), semaphore: Semaphore::new(1).into() }
    }

    pub async fn verify_password(&self, user: &str, password: &str) -> bool {
        let user_hash = self.hashes.get(user);
        // An unknown user is checked against another hash, so that timing does not reveal user
        // names.
        let Some(hash) = user_hash.or(self.hashes.values().next()).cloned() else { return false };
        let digest =
            Sha256::new_with_prefix(hash.as_str()).chain_update(password).finalize().into();
        let is_cached = || self.verified_digests.lock().get(user) == Some(&digest);
        if is_cached() {
            return true;
        }
        let Ok(permit) = self.semaphore.clone().acquire_owned().await else { return false };
        if is_cached() {
            return true;
        }
        let password = password.to_owned();
        let verify_hash = move || (bcrypt::verify(password, hash.as_str()), permit);
        let result = tokio::task::spawn_blocking(verify_hash).await;
        let is_valid = user_hash.is_some() && matches!(result, Ok((Ok(true), _)));
        if is_valid {
            self.verified_digests.lock().insert(user.to_owned(), digest);
        }
        is_valid
    }
}
