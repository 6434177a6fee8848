//! Maps operating system signals to reloads and shutdown.

use std::io;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Daemon;

/// Starts a daemon and runs it. SIGHUP reloads it; SIGTERM or Ctrl-C shuts it down gracefully.
pub async fn run_until_signal(
    start: impl Future<Output = anyhow::Result<Daemon>>,
) -> anyhow::Result<()> {
    // Installed before the start, because the default action of each signal kills the process.
    let mut signals = SignalStreams::install_handlers()?;
    let daemon = start.await?;
    let (reload_sender, stop) = (daemon.reload_sender(), CancellationToken::new());
    let forward_signals = async {
        while let SignalAction::Reload = signals.receive_action().await {
            // A full queue means that a reload is already pending.
            reload_sender.try_send(oneshot::channel().0).ok();
        }
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        result = daemon.run(stop.clone()) => result,
        never = forward_signals => never,
    }
}

enum SignalAction {
    #[cfg_attr(windows, expect(dead_code, reason = "Windows has no SIGHUP"))]
    Reload,
    Stop,
}

#[cfg(unix)]
struct SignalStreams([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl SignalStreams {
    fn install_handlers() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::hangup())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn receive_action(&mut self) -> SignalAction {
        let [hangup, terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = hangup.recv() => SignalAction::Reload,
            _ = terminate.recv() => SignalAction::Stop,
            _ = interrupt.recv() => SignalAction::Stop,
        }
    }
}

#[cfg(windows)]
struct SignalStreams(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl SignalStreams {
    fn install_handlers() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn receive_action(&mut self) -> SignalAction {
        self.0.recv().await;
        SignalAction::Stop
    }
}
