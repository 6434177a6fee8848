//! The global flags that select a command's configuration.

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{self, Config, Shard};
use crate::ledger::{self, Ledger};
use crate::model::Clock;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Configuration", about = None, long_about = None)]
pub struct Context {
    /// Path of the YAML config file. Without it, defaults and FABRIC_EXPORTER_* variables apply
    #[arg(long = "config.file", env = "FABRIC_EXPORTER_CONFIG_FILE", global = true)]
    #[arg(value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Zero-based shard index of this process. Must be less than --total-shards
    #[arg(long, env = "FABRIC_EXPORTER_SHARD", global = true, default_value_t = 0)]
    #[arg(value_name = "N")]
    shard: u16,
    /// Number of processes that the workspaces are divided among
    #[arg(long, env = "FABRIC_EXPORTER_TOTAL_SHARDS", global = true, default_value_t = 1)]
    #[arg(value_name = "N")]
    total_shards: u16,
}

impl Context {
    /// Loads the configuration. Propagating its error results in exit status 64.
    pub fn load_config(&self) -> Result<Arc<Config>, config::Error> {
        let shard = self.get_shard()?;
        Config::load(self.config_file.as_deref())?.with_shard(shard).map(Arc::new)
    }

    #[cfg(feature = "demo")]
    pub fn config_file(&self) -> Option<&std::path::Path> {
        self.config_file.as_deref()
    }

    pub fn get_shard(&self) -> Result<Shard, config::Error> {
        Shard::new(self.shard, self.total_shards)
    }

    /// Opens the ledger at `storage.path` read-only, which is safe while a daemon is running.
    pub fn open_ledger(&self, config: &Config) -> ledger::Result<Ledger> {
        Ledger::open_read_only(&config.storage.path)
    }

    pub fn clock(&self) -> Clock {
        Clock::System
    }
}
