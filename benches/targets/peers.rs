//! The Python programs that the exporter is compared with.

use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Builds the command that runs `script` in `benches/peers`, and installs its packages on first
/// use.
pub async fn build_python_command(script: &str) -> Command {
    let (script_directory, virtualenv) =
        (Path::new(ROOT).join("benches/peers"), Path::new(ROOT).join(".tools/peers"));
    let python = virtualenv.join("bin/python");
    if !python.exists() {
        assert_command_succeeds(Command::new("python3").args(["-m", "venv"]).arg(&virtualenv))
            .await;
    }
    let requirements = script_directory.join("requirements.txt");
    assert_command_succeeds(
        Command::new(&python).args(["-m", "pip", "install", "-qqr"]).arg(requirements),
    )
    .await;

    let mut command = Command::new(python);
    command
        .arg(script_directory.join(script))
        .env_clear()
        .env("DATAHUB_TELEMETRY_ENABLED", "false");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

async fn assert_command_succeeds(command: &mut Command) {
    assert!(command.status().await.unwrap().success(), "{command:?} failed");
}
