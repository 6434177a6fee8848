//! Wires the daemon together: the poller, the alert evaluator, the publisher and the web server.

mod reporting;
mod signals;
mod workers;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::ensure;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use reporting::ReportingTasks;
pub use signals::run_until_signal;

use crate::config::{self, Config};
use crate::fabric::{ClientConfig, FabricClient};
use crate::ledger::Ledger;
use crate::model::Clock;
use crate::pages;
use crate::state::AppState;
use crate::web::{self, ReloadRequest, Server};
use workers::{SharedResources, Workers};

/// Loads the configuration, at startup and on each reload.
pub type ConfigLoader = Box<dyn Fn() -> Result<Arc<Config>, config::Error> + Send + Sync>;

/// A running exporter. Dropping it aborts its tasks.
pub struct Daemon {
    load_config: ConfigLoader,
    config: watch::Sender<Arc<Config>>,
    resources: SharedResources,
    workers: Workers,
    addresses: Vec<SocketAddr>,
    scheme: &'static str,
    server: AbortOnDropHandle<()>,
    reload_sender: mpsc::Sender<ReloadRequest>,
    reload_receiver: mpsc::Receiver<ReloadRequest>,
    stop: CancellationToken,
}

impl Daemon {
    /// Validates the config, binds the listeners, opens the ledger and publishes the first
    /// snapshot.
    pub async fn start(
        load_config: ConfigLoader,
        options: &web::WebOptions,
        clock: Clock,
        state: AppState,
    ) -> anyhow::Result<Self> {
        let config = load_config()?;
        let mut server = Server::new(options)?;
        let fabric = FabricClient::new(ClientConfig::from_config(&config), clock.clone())?;
        let mut addresses = Vec::new();
        for address in &options.listen_addresses {
            addresses.push(server.bind_address(address).await?);
        }
        let ledger = Ledger::open(&config.storage.path)?;
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            ledger = %ledger.file().display(),
            shard = config.shard.index,
            total_shards = config.shard.total,
            "starting"
        );
        ledger.complete_restore(clock.now()).await?;

        if let Some(url) = &options.external_url {
            state.set_external_url(url);
        }
        let resources = SharedResources { ledger, clock, state };
        let workers = Workers::start_tasks(config.clone(), fabric, &resources, None).await;
        let config = watch::Sender::new(config);
        let ((reload_sender, reload_receiver), stop) = (mpsc::channel(1), CancellationToken::new());
        let http_reload_sender = options.enable_lifecycle.then(|| reload_sender.clone());
        let pages = pages::build_router(pages::PagesState {
            config: config.subscribe(),
            ledger: resources.ledger.clone(),
            app_state: resources.state.clone(),
            clock: resources.clock.clone(),
            prefix: options.path_prefix().into(),
        });
        let routes = web::build_router(resources.state.clone(), http_reload_sender).merge(pages);
        let scheme = server.scheme();
        let server =
            AbortOnDropHandle::new(tokio::spawn(server.serve_routes(routes, stop.clone())));
        for address in &addresses {
            tracing::info!(%address, scheme, "listening");
        }
        Ok(Self {
            load_config,
            config,
            resources,
            workers,
            addresses,
            scheme,
            server,
            reload_sender,
            reload_receiver,
            stop,
        })
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// `https` or `http`.
    pub fn scheme(&self) -> &'static str {
        self.scheme
    }

    /// The channel on which a reload is requested.
    pub fn reload_sender(&self) -> mpsc::Sender<ReloadRequest> {
        self.reload_sender.clone()
    }

    /// Handles reloads until `stop` is cancelled, then shuts down gracefully. Fails if any task
    /// exits, so that a supervisor restarts the process instead of leaving stale metrics.
    pub async fn run(mut self, stop: CancellationToken) -> anyhow::Result<()> {
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(request) = self.reload_receiver.recv() => {
                    request.send(self.reload_config().await).ok();
                }
                error = self.workers.wait_for_failure() => return Err(error),
                error = self.resources.ledger.wait_for_fatal_error() => return Err(error.into()),
                _ = &mut self.server => anyhow::bail!("the web server stopped unexpectedly"),
            }
        }
        self.stop.cancel();
        self.workers.stop().await;
        self.server.await?;
        tracing::info!("stopped");
        Ok(())
    }

    async fn reload_config(&mut self) -> Result<(), String> {
        let (config, fabric) = self.prepare_reload().map_err(|error| {
            let error = format!("{error:#}");
            tracing::error!(error, "reload failed; keeping the previous configuration");
            self.resources.state.record_reload(false, self.resources.clock.now());
            error
        })?;
        self.workers.stop().await;
        self.config.send_replace(config.clone());
        self.workers =
            Workers::start_tasks(config, fabric, &self.resources, Some(&self.workers)).await;
        tracing::info!("reloaded the configuration");
        Ok(())
    }

    /// Runs every fallible step of a reload while the previous workers are still running.
    fn prepare_reload(&self) -> anyhow::Result<(Arc<Config>, FabricClient)> {
        let config = (self.load_config)()?;
        ensure!(
            config.storage.path == self.config.borrow().storage.path,
            "storage.path cannot change in a reload; restart the exporter"
        );
        let fabric =
            FabricClient::new(ClientConfig::from_config(&config), self.resources.clock.clone())?;
        Ok((config, fabric))
    }
}
