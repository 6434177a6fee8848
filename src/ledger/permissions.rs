//! Restricting the ledger's directory and files to their owner.

use std::fs::{self, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::copy::sync_directory;
use super::paths::get_parent;

/// Options that open a file for reading and writing, and create it with mode 0600.
pub(super) fn build_open_options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true);
    #[cfg(unix)]
    options.mode(0o600);
    options
}

/// Creates `directory` if needed, and restricts it unless it has another purpose.
pub(super) fn create_directory(directory: &Path) -> io::Result<()> {
    if !directory.is_dir() {
        fs::create_dir_all(directory)?;
        sync_directory(get_parent(directory))?;
    }
    #[cfg(unix)]
    if is_dedicated(directory).unwrap_or(false) {
        // A volume root belongs to another user. The modes of the files protect the data.
        if let Err(error) = remove_shared_access(directory) {
            tracing::debug!(directory = %directory.display(), %error, "cannot set mode 0700");
        }
    }
    Ok(())
}

/// Restricts an existing file. One that belongs to another user is still usable.
pub(super) fn restrict_file(file: &Path) {
    #[cfg(unix)]
    if let Err(error) = remove_shared_access(file) {
        tracing::warn!(
            file = %file.display(),
            %error,
            "cannot set mode 0600, so other users may be able to read the ledger; \
             make the exporter's user the owner of the file"
        );
    }
}

#[cfg(unix)]
fn remove_shared_access(path: &Path) -> io::Result<()> {
    const GROUP_AND_OTHERS: u32 = 0o077;
    let mode = fs::metadata(path)?.permissions().mode();
    if mode & GROUP_AND_OTHERS == 0 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode & !GROUP_AND_OTHERS))
}

/// Whether `directory` has only the ledger's files, and is not the working directory, the home
/// directory or a sticky directory such as `/tmp`.
#[cfg(unix)]
fn is_dedicated(directory: &Path) -> io::Result<bool> {
    use super::paths::{FileId, LOCK_NAME, NAME_PREFIX};
    const STICKY_BIT: u32 = 0o1000;

    let metadata = fs::metadata(directory)?;
    let id = FileId::from_metadata(&metadata);
    let is_same_directory =
        |path: &Path| FileId::from_path(path).is_ok_and(|path_id| path_id == Some(id));
    if metadata.permissions().mode() & STICKY_BIT != 0
        || is_same_directory(Path::new("."))
        || std::env::home_dir().is_some_and(|home_directory| is_same_directory(&home_directory))
    {
        return Ok(false);
    }
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        if name != LOCK_NAME && !name.to_string_lossy().starts_with(NAME_PREFIX) {
            return Ok(false);
        }
    }
    Ok(true)
}
